"""Measurements on large data. Run `python -m benchmarks.large --help`."""
