"""The benchmarks behind docs/results.md. Run one from the repository's root, as `python -m experiments.genomes.spliced`."""
