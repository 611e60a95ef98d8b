"""Which neighbours count, and folding them with a sum, a minimum or a maximum."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.graph import primitives
from arena.layout import DType, Shape
from arena.ndimage.arguments import placed, reversed_starts, start_of
from arena.ndimage.boundaries import MOST_TAPS, Neighbours, along, over_windows, padded, windows
from arena.numpy.operands import as_arrays, device_arrays
from arena.runtime.dispatch import evaluate


@dataclass(frozen=True)
class Window:
    """A box around each element. `marks` has a byte for each place, unless all count or a mask says which."""

    sides: Shape
    starts: Shape
    marks: bytes | None = None

    @classmethod
    def line(cls, axis: int, ndim: int, side: int, origin: int) -> "Window":
        return cls(along(axis, ndim, side, 1), along(axis, ndim, start_of(side, origin)))

    @property
    def count(self) -> int:
        return math.prod(self.sides) if self.marks is None else sum(self.marks)

    @property
    def axes(self) -> Shape:
        """Those of `boundaries.windows` that run over it."""
        return tuple(range(len(self.sides)))

    def reversed(self) -> "Window":
        return Window(self.sides, reversed_starts(self.sides, self.starts), self.marks and self.marks[::-1])

    def neighbours(self, x: Any, mode: str, cval: Any) -> list[Any]:
        found = Neighbours(x, self.sides, self.starts, mode, cval, self.count)
        places = enumerate(np.ndindex(self.sides))
        return [found[place] for number, place in places if self.marks is None or self.marks[number]]

    def padded(self, x: Any, mode: str, cval: Any) -> Any:
        return padded(x, self.sides, self.starts, mode, cval)

    def mask(self, given: Any, like: Any) -> Any:
        """To be broadcast over `boundaries.windows`. It is None if every place counts."""
        if self.marks is not None:
            given = as_arrays(like, np.frombuffer(self.marks, bool))[1]
        return None if given is None else over_windows((given != 0).reshape(self.sides))


def window_of(footprint: Any, origin: Any, axes: Shape, x: Any, name: str) -> tuple[Window, Any]:
    """A footprint on the host becomes part of the window. One on the device stays an array, the mask."""
    if next(device_arrays(footprint), None) is not None:
        mask = as_arrays(x, footprint)[1]
        return Window(*placed(mask.shape, origin, axes, x.ndim, name)), mask
    marks = np.asarray(footprint, bool)
    sides, starts = placed(marks.shape, origin, axes, x.ndim, name)
    return Window(sides, starts, None if marks.all() else marks.tobytes()), None


def _neutral(fold: np.ufunc, dtype: DType) -> Any:
    highest = fold is np.minimum
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if highest else np.iinfo(dtype).min)
    return dtype.type(highest if dtype.kind == "b" else np.inf if highest else -np.inf)


def _reduced(values: Any, fold: np.ufunc, axes: Shape) -> Any:
    return primitives.reduce(values, fold, axes).astype(values.dtype)


def _reduced_where(values: Any, mask: Any, fold: np.ufunc, axes: Shape) -> Any:
    return _reduced(np.where(mask, values, _neutral(fold, values.dtype)), fold, axes)


def reduced(room: Any, window: Window, mask: Any, fold: np.ufunc) -> Any:
    """`folded`, as one reduction over a padded array."""
    values, mask = windows(room, window.sides), window.mask(mask, room)
    if mask is None:
        return evaluate(_reduced, values, static=(fold, window.axes))
    return evaluate(_reduced_where, values, mask, static=(fold, window.axes))


def folded(x: Any, window: Window, mask: Any, fold: np.ufunc, mode: str, cval: Any) -> Any:
    """The minimum or maximum of each element's neighbours, or the sum of a whole box of them."""
    if mask is None and 0 < window.count <= MOST_TAPS:
        return functools.reduce(getattr(xp, fold.__name__), window.neighbours(x, mode, cval))
    return reduced(window.padded(x, mode, cval), window, mask, fold)
