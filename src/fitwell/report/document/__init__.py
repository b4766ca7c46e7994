"""The model document: a saved run as an editable Word file, for a person to complete and sign."""
