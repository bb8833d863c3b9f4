"""The algorithms: clean arrays in, arrays out."""
