"""The solver on CUDA: fused FFT kernels where the size allows, and cuFFT elsewhere."""
