"""Where a surface peaks, by reductions, so that only a few numbers leave the device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arena.fft.arguments import MOST_AXES
from arena.layout import Layout, Shape, Span
from arena.runtime.call import Call
from arena.runtime.reductions import Reductions


class PeakFinder:
    """For surfaces of `shape`. Put `layout` in the call's scratch request, and give its span to `use`."""

    def __init__(self, call: Call, reductions: Reductions, shape: Shape) -> None:
        self._call, self._reductions, self._shape = call, reductions, shape
        self.layout = Layout.of((max(shape),), np.float64)

    def use(self, scratch: Span) -> None:
        self._call.load(scratch, np.arange(len(scratch), dtype=np.float64))
        last = len(self._shape) - 1
        self._indices = [
            scratch[(slice(side), *(None,) * (last - axis))] for axis, side in enumerate(self._shape)
        ]

    def first_strongest(self, surface: Span) -> Shape | None:
        """The index of `argmax(abs(surface))`, unless that is not finite."""
        strongest = self._reductions.fold(np.maximum, np.absolute, surface)
        absent: list[Span | float] = [0.0] * (MOST_AXES - len(self._shape))
        indices = [*absent, *self._indices]
        rows, columns = (1, *self._shape)[-2:]
        self._reductions.fold(np.minimum, _place_if_strongest, surface, strongest, *indices, rows, columns)
        strength, place = self._reductions.read()
        return tuple(map(int, np.unravel_index(int(place), self._shape))) if math.isfinite(strength) else None


def _place_if_strongest(
    value: Any, strongest: Any, plane: Any, row: Any, column: Any, rows: Any, columns: Any
) -> Any:
    return np.where(np.abs(value) >= strongest, (plane * rows + row) * columns + column, np.inf)
