"""Sources of images, the label split, the disk cache and batches."""
