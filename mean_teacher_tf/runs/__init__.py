"""The run directory: its files, its checkpoints, and those of earlier releases."""
