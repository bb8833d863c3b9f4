"""Checking user input, and converting it to clean arrays. Kernels check nothing."""
