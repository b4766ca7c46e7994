"""Rating tables as plain CSV files, for a rating engine."""
