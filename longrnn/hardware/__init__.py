"""What differs between CPUs, GPUs and TPUs."""
