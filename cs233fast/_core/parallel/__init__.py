"""Threads, BLAS and progress in a pass over the data."""
