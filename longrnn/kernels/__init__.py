"""The LSTM's forward and backward recurrences: portable JAX, C++ for CPUs and CUDA for GPUs."""
