"""Scripts that make the figures in docs/results.md. Run them with `python -m`."""
