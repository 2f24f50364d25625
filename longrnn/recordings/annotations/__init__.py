"""Labelled intervals, and the files that hold them."""
