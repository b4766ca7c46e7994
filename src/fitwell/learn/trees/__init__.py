"""A tree, a forest and a booster."""
