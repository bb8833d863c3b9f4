"""Dask arrays. Nothing here is imported until one is passed."""
