"""asv suites. The side-by-side race against other libraries is in `race`."""
