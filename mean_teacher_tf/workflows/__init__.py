"""Whole jobs: training, predicting, evaluating, exporting, labelling and sweeps."""
