"""Choosing a regression's terms: stepwise, and by best subsets."""
