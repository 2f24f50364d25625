"""The promises of training, held against runs that are killed."""
