"""The LSTM's forward and backward recurrences: portable JAX, and C++ for CPUs."""
