"""The solver for 2-D frames on CUDA, as hand-written FFT kernels that do the other work in their passes."""
