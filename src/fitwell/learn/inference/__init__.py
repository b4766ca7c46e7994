"""Tests, intervals and diagnostics of a fitted regression."""
