"""Documents and their spans as they were read, on disk."""
