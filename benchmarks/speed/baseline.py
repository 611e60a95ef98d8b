"""The tuned cuFFT pipeline that registration is measured against. It finds whole-pixel peaks only."""

import cupy
import numpy as np
import torch
from cupy.cuda import cufft

THREADS = 256
FRAMES_PER_THREAD = 4  # several loads in flight, for one of the reference

CROSS_POWER = cupy.RawKernel(
    """
    extern "C" __global__ void cross_power(float2* spectra, const float2* reference, int bins) {
        const int bin = blockIdx.x * blockDim.x + threadIdx.x;
        if (bin >= bins) return;
        const float2 a = reference[bin];
        float2* at = spectra + (size_t)blockIdx.y * FRAMES_PER_THREAD * bins + bin;
        float2 b[FRAMES_PER_THREAD];
        for (int i = 0; i < FRAMES_PER_THREAD; ++i) b[i] = at[(size_t)i * bins];
        for (int i = 0; i < FRAMES_PER_THREAD; ++i) {
            const float2 z = make_float2(a.x * b[i].x + a.y * b[i].y, a.y * b[i].x - a.x * b[i].y);
            const float scale = rsqrtf(fmaxf(z.x * z.x + z.y * z.y, 1e-30f));
            at[(size_t)i * bins] = make_float2(z.x * scale, z.y * scale);
        }
    }
    """,
    "cross_power",
    options=(f"-DFRAMES_PER_THREAD={FRAMES_PER_THREAD}",),
)


class Baseline:
    """Batched R2C, one multiply-and-normalise kernel, C2R and PyTorch's argmax, with no allocation."""

    def __init__(self, reference: cupy.ndarray, count: int) -> None:
        if count % FRAMES_PER_THREAD:
            raise ValueError(f"the number of frames, {count}, must be a multiple of {FRAMES_PER_THREAD}")
        self.shape = height, width = reference.shape
        half = (height, width // 2 + 1)
        self.reference = cupy.ascontiguousarray(cupy.fft.rfft2(reference))
        self.spectra = cupy.empty((count, *half), "complex64")
        self.surfaces = cupy.empty((count, height, width), "float32")
        self.flat_surfaces = torch.from_dlpack(self.surfaces).view(count, -1)
        self.peaks = torch.empty(count, dtype=torch.int64, device="cuda")
        real, spectral = (self.shape, 1, height * width), (half, 1, half[0] * half[1])
        self.forward = cufft.PlanNd(self.shape, *real, *spectral, cufft.CUFFT_R2C, count, "C", 2, half[1])
        self.inverse = cufft.PlanNd(self.shape, *spectral, *real, cufft.CUFFT_C2R, count, "C", 2, width)

    def run(self, frames: cupy.ndarray) -> None:
        """Queue the work. The peaks stay on the device."""
        bins = self.reference.size
        self.forward.fft(frames, self.spectra, cufft.CUFFT_FORWARD)
        grid = (-(-bins // THREADS), len(frames) // FRAMES_PER_THREAD)
        CROSS_POWER(grid, (THREADS,), (self.spectra, self.reference, np.int32(bins)))
        self.inverse.fft(self.spectra, self.surfaces, cufft.CUFFT_INVERSE)
        torch.argmax(self.flat_surfaces, dim=1, out=self.peaks)

    def shifts(self) -> np.ndarray:
        peaks = np.stack(np.unravel_index(self.peaks.cpu().numpy(), self.shape), axis=1)
        size = np.array(self.shape)
        return np.where(peaks > size // 2, peaks - size, peaks)
