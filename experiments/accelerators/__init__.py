"""The parts of accelerator.py, and other measurements for a GPU."""
