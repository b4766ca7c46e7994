"""The cost of claims in a study: reconciling amounts with counts, capping large losses, and the two parts."""
