"""Coefficients with quadratic penalties, whose strengths are estimated by REML: smooths and random effects."""
