"""Kernels and solvers, on arrays alone."""
