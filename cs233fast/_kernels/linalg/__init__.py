"""Factorisations, and the moments of a table."""
