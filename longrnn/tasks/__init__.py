"""What can be learned. Each task is a folder, with its data, defaults, training and use."""
