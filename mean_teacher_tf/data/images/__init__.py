"""Finding image files, and decoding them into arrays."""
