"""A labelled corpus that every Python carries with it: its own standard library."""
