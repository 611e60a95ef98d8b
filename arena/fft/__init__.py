"""FFTs with NumPy's meaning, on cuFFT or `scipy.fft`, over the last one to three axes."""

from arena.fft.transforms import fftn, ifftn, irfftn, rfftn

__all__ = ["fftn", "ifftn", "irfftn", "rfftn"]
