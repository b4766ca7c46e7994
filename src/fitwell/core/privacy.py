"""What may leave a study."""

# The fewest rows whose label, or whose mean outcome, may be stored or shown. Five is the usual threshold for a cell in
# the disclosure control of published tables.
MIN_CELL = 5
