"""Estimators, which turn rows into frozen models."""
