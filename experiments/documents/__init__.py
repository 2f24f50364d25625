"""One label for each document: reviews, the order of two marks, and ListOps."""
