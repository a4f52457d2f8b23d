"""Metrics with confidence intervals, and the paired comparison of two models."""
