"""Recordings as plots, in a page of results and in a run's report."""
