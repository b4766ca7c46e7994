"""Rows: their column types, their values, and sources of blocks."""
