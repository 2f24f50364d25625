"""A network on this process's devices, within a memory budget."""
