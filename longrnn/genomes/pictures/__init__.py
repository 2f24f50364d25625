"""Genes as drawings, in a page of results and in a run's report."""
