"""Correlation and convolution by FFT."""

from arena.pipelines.correlation._correlator import Correlator
from arena.pipelines.correlation._functions import convolve, correlate

__all__ = ["Correlator", "convolve", "correlate"]
