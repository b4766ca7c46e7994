"""The functions that compose the layers."""
