"""From files and published sets to examples: reading, the disk cache, the split and batches."""
