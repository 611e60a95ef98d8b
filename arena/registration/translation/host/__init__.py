"""The solver on NumPy and `scipy.fft`. The CUDA kernels follow the same mathematics."""
