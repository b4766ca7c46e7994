"""Comparing new rows with the profile that a model keeps of its training rows."""
