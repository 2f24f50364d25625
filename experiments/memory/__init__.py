"""Planned and measured peaks of memory."""
