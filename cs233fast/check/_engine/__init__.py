"""The parts of the checker that know of no particular algorithm."""
