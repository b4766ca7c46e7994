"""Frozen models: predictions, contributions, tables, saving and loading."""
