"""Taggers whose positions are words."""
