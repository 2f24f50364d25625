"""Regression: numbers as the targets of each position."""
