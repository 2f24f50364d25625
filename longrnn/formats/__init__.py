"""Files to documents and back, one module per format. Everything here streams, and nothing imports JAX."""
