"""k-means: k-means++ seeding and Lloyd's iterations. `lloyd.lloyd` is the way in."""
