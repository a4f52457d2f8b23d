"""Finding near-duplicate images."""
