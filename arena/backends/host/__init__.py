"""The back end for a CPU, on NumPy and `scipy.fft`."""
