"""The benchmarks behind docs/results.md. Run one from the root, as `python -m experiments.genomes.spliced`."""
