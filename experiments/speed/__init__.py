"""The speed of training and tagging, beside other frameworks."""
