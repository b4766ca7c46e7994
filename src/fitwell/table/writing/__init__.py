"""Writing a table to a file."""
