"""Each algorithm's definition, as conditions on a result, in NumPy and SciPy alone."""
