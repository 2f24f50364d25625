"""Exact gradients: their error, and what they make learnable."""
