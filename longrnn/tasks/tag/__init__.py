"""Tagging: a label for every position."""
