"""Affine dependence and the spread of distances."""
