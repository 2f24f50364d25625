"""A saved model in use: states, probabilities, spans, samples, translations and scores."""
