"""Which part of a correlation or convolution is wanted."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple, Self, TypeAlias, get_args

from arena.fft.sizes import fast_length
from arena.layout import Shape

Mode: TypeAlias = Literal["full", "same", "valid", "circular"]


class Geometry(NamedTuple):
    """The shapes of one correlation. The result is `out_shape` elements of the full one, from `start`.

    With a `tile`, it is made by overlap-save from FFTs of squares with that side.
    """

    shape: Shape
    kernel_shape: Shape
    out_shape: Shape
    start: Shape
    correlates: bool
    circular: bool = False
    tile: int = 0

    @classmethod
    def of(cls, shape: Shape, kernel_shape: Shape, mode: str, *, correlates: bool) -> Self:
        if not isinstance(mode, str) or mode not in get_args(Mode):
            raise ValueError(f"mode is 'full', 'same', 'valid' or 'circular', not {mode!r}")
        sides = list(zip(shape, kernel_shape, strict=True))
        if mode == "circular":
            if shape != kernel_shape:
                raise ValueError(
                    f"mode 'circular' needs equal shapes, not {shape} and {kernel_shape}: pad the smaller, "
                    "or use mode 'same'"
                )
            return cls(shape, kernel_shape, shape, (0,) * len(shape), correlates, circular=True)
        if mode == "full":
            axes = [(n + m - 1, 0) for n, m in sides]
        elif mode == "same":
            axes = [(n, (m - 1) // 2) for n, m in sides]
        elif all(n >= m for n, m in sides) or all(n <= m for n, m in sides):
            axes = [(abs(n - m) + 1, min(n, m) - 1) for n, m in sides]
        else:
            raise ValueError(
                f"mode 'valid' needs one shape to be at least as large as the other on every axis, "
                f"unlike {shape} and {kernel_shape}"
            )
        out_shape, start = zip(*axes, strict=True)
        return cls(shape, kernel_shape, out_shape, start, correlates)

    @property
    def wanted(self) -> tuple[slice, ...]:
        return tuple(slice(first, first + n) for first, n in zip(self.start, self.out_shape, strict=True))

    @property
    def lengths(self) -> Shape:
        """The least fast size of FFT whose wrapping around spoils no wanted element."""
        return (self.tile,) * 2 if self.tile else self.shape if self.circular else _padded_lengths(self)


@functools.lru_cache(maxsize=256)
def _padded_lengths(geometry: Geometry) -> Shape:
    axes = zip(geometry.shape, geometry.kernel_shape, geometry.wanted, strict=True)
    *others, last = (max(n + m - 1 - wanted.start, wanted.stop, n, m) for n, m, wanted in axes)
    return (*map(fast_length, others), fast_length(last, even=True))
