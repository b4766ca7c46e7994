"""A linear model as a workbook."""
