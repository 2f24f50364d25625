"""Language models: the next symbol at every position."""
