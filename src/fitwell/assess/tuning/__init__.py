"""Searching for an estimator's options."""
