"""Gene finding, beside Augustus and Prodigal."""
