"""Opening and writing files, and the formats that every field needs. Everything streams, and nothing imports JAX."""
