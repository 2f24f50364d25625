"""Spans, and the schemes that turn them into one class a position."""
