"""The back end for a GPU: PyCUDA contexts and arrays, NVRTC kernels and cuFFT."""
