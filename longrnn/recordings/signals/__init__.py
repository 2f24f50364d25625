"""Sampled signals in their fields' own files."""
