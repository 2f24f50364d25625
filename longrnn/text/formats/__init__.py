"""The files in which labelled text comes."""
