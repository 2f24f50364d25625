"""Sequences and their annotations."""
