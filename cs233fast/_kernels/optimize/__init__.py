"""Solvers that several models share."""
