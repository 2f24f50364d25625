"""Files, memory and threads of the host. Nothing here imports JAX."""
