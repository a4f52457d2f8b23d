"""Jobs that are built on runs: predicting, the verdict, reports, suggesting and sweeps."""
