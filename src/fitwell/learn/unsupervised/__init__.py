"""Methods without a target: principal components and clusters."""
