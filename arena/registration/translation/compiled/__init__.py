"""The estimator, for two and three axes, as traceable functions of batches. The fused kernels follow it."""
