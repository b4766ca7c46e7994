"""The study: audit, search, the folder and its record of looks at the test rows."""
