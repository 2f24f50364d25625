"""Scores on public texts, beside specialist tools and baselines."""
