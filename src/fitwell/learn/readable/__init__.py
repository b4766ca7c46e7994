"""The readable model: a search for the bands, curves, level groups and interactions of a small GLM."""
