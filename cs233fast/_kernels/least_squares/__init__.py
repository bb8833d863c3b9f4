"""Least squares with an optional ridge, as accurate as QR. `solver.solve` is the way in."""
