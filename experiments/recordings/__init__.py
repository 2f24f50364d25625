"""Scores on public recordings, and one that is too large for memory."""
