"""Transforms, and the range in which they are safe."""

import math
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.backends.protocol import PlanKey
from arena.layout import DType, Layout, Shape, Span
from arena.runtime.call import Call


def forward(x: Any, lengths: Shape) -> Any:
    """The spectrum along the last axes, after padding them with zeros. A real `x` gives half of it."""
    return (xp.fft.fftn if x.dtype.kind == "c" else xp.fft.rfftn)(x, lengths)


def transfer(kernel: Any, lengths: Shape) -> Any:
    """As `forward`, and scaled for `inverse`, so that a product with it stays in range."""
    return forward(kernel, lengths) * (1 / math.prod(lengths))


def inverse(spectrum: Any, lengths: Shape, real: bool = True) -> Any:
    return (xp.fft.irfftn if real else xp.fft.ifftn)(spectrum, lengths, norm="forward")


class Transforms:
    """The unnormalised FFT and its inverse, in place on a complex or padded buffer."""

    def __init__(self, call: Call, shape: Shape, dtype: DType) -> None:
        key = PlanKey(shape, dtype, 1, in_place=dtype.kind == "f")
        self._call, self._forward, self._inverse = call, call.plan(key), call.plan(key._replace(inverse=True))
        self.work: Layout = max(self._forward.work, self._inverse.work, key=lambda work: work.footprint)
        self.scale = np.finfo(dtype).dtype.type(1 / math.prod(shape))

    def forward(self, buffer: Span, work: Span) -> None:
        self._forward.run(buffer, buffer, work, self._call.stream)

    def inverse(self, buffer: Span, work: Span) -> None:
        self._inverse.run(buffer, buffer, work, self._call.stream)


def safe_unit(peak: Any, large: Any) -> Any:
    """The formula for a power of two in which data that reach `peak` can be transformed.

    Their sums then neither overflow nor underflow. `large` is `large_unit` of their dtype.
    """
    return np.where(peak > large, large, np.where(peak < 1 / large, 1 / large, 1))


def large_unit(dtype: DType) -> float:
    return math.ldexp(1, np.finfo(dtype).maxexp // 2)
