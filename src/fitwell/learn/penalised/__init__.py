"""Models with smooths and random effects."""
