"""CoNLL columns: a token a line with its tag, and a blank line after each sentence."""
