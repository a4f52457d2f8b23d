"""From files and published data sets to examples: reading, splitting and batching."""
