"""Terms with penalties: smooths, surfaces and random effects."""
