"""Penalised paths. Every fold's fit, and the fit to all rows, is a fit; the fits go down the path side by side."""
