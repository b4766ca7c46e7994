"""A neural network for tables."""
