"""Rows: reading them, their column types, sources of blocks, the seal and folds."""
