"""Recordings: signals in their fields' own files, intervals as their labels, and plots."""
