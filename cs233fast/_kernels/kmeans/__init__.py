"""k-means: seeding, and Lloyd's iterations with their assignment and sums."""
