"""Condensed nearest neighbour."""
