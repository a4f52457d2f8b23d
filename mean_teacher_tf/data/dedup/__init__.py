"""Finding duplicate images, and keeping them from leaking between splits."""
