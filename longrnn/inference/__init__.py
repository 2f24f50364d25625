"""A saved model in use: states, probabilities, spans and scores, for documents of any length."""
