"""Judging estimators: resampling, tuning, checks and explanations."""
