"""Explanations of any model. They describe its predictions, not causes."""
