"""Penalised paths. Every fold's fit, and the fit to all rows, is a lane; the lanes go down the path side by side."""
