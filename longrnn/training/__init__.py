"""The memory plan, the update step, the loop and its checkpoints."""
