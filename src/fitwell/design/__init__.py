"""Formulas, and the preparation that is learned from training rows."""
