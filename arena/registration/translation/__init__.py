"""The estimator of 2-D shifts."""
