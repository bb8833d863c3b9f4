"""cs233fast against the fastest other libraries. Run it with `make race`."""
