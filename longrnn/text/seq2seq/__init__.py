"""Sequence to sequence: a target for each source."""
