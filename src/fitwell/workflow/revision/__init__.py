"""Revising a study's readable model by hand."""
