"""Which part of a correlation or convolution is wanted."""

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
        if mode == "circular" and shape != kernel_shape:
            raise ValueError(
                f"mode 'circular' needs equal shapes, not {shape} and {kernel_shape}: pad the smaller, "
                "or use mode 'same'"
            )
        if mode == "valid" and any(n < m for n, m in sides) and any(n > m for n, m in sides):
            raise ValueError(
                f"mode 'valid' needs one shape to be at least as large as the other on every axis, "
                f"unlike {shape} and {kernel_shape}"
            )
        if mode == "circular":
            return cls(shape, kernel_shape, shape, (0,) * len(shape), correlates, circular=True)
        out_shape = tuple({"full": n + m - 1, "same": n, "valid": abs(n - m) + 1}[mode] for n, m in sides)
        middle = tuple((n + m - 1 - side) // 2 for (n, m), side in zip(sides, out_shape, strict=True))
        return cls(shape, kernel_shape, out_shape, middle, correlates)

    @property
    def wanted(self) -> tuple[slice, ...]:
        return tuple(slice(first, first + n) for first, n in zip(self.start, self.out_shape, strict=True))

    @property
    def lengths(self) -> Shape:
        """The least fast size of FFT whose wrapping around spoils no wanted element."""
        if self.tile or self.circular:
            return (self.tile,) * 2 if self.tile else self.shape
        axes = zip(self.shape, self.kernel_shape, self.start, self.out_shape, strict=True)
        *others, last = (max(n + m - 1 - start, start + side, n, m) for n, m, start, side in axes)
        return (*map(fast_length, others), fast_length(last, even=True))
