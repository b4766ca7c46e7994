"""A regression's residuals, and the running of its checks and their remedies."""
