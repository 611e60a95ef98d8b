"""A hand-written loop: phase correlation from scratch buffers, arena.fft and a PyCUDA kernel of your own.

Needs a GPU, and nvcc for SourceModule.
"""

import numpy as np
from pycuda.compiler import SourceModule

import arena.numpy as xp
from arena import Arena, fft

SOURCE = """
// One thread for each frequency: frame = reference * conj(frame), scaled to unit magnitude.
__global__ void cross_phase(const float2* reference, float2* frame, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const float2 a = reference[i], b = frame[i];
    const float real = a.x * b.x + a.y * b.y, imag = a.y * b.x - a.x * b.y;
    const float magnitude = fmaxf(hypotf(real, imag), 1e-20f);
    frame[i] = make_float2(real / magnitude, imag / magnitude);
}
"""
THREADS = 256


def print_shifts(pool, reference, frames):
    cross_phase = SourceModule(SOURCE).get_function("cross_phase")
    launch = {"block": (THREADS, 1, 1), "grid": (-(-reference.size // THREADS), 1)}
    spectrum = fft.fftn(pool.asarray(reference, "complex64"), inplace=True)
    for frame in frames:
        with pool.scratch(frame.shape, "complex64") as work:  # the same address in every round
            work.set(frame.astype("complex64"))
            fft.fftn(work, inplace=True)
            cross_phase(spectrum, work, np.int32(work.size), **launch)
            surface = fft.ifftn(work, inplace=True)
            row, column = map(int, xp.unravel_index(xp.real(surface).argmax(), surface.shape))
        print(f"Shift: ({row}, {column})")


scene = np.random.default_rng(0).random((256, 256))
with Arena("64 MiB", backend="cuda") as pool, pool.activate():  # PyCUDA needs the context to be current
    print_shifts(pool, scene, [np.roll(scene, (-step, -2 * step), (0, 1)) for step in range(4)])
    print(f"Driver allocations: {pool.stats().reservations}")
