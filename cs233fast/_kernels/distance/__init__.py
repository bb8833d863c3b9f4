"""Metrics, and distances between all pairs of rows."""
