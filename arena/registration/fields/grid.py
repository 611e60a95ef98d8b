"""Where windows lie, and a field's values between their centres."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import gather, iota
from arena.layout import Layout, Span
from arena.ndimage.boundaries import counting
from arena.ndimage.running import stored


class Points(NamedTuple):
    """Evenly spaced places along one axis, in the frame's pixels."""

    first: float
    step: float
    number: int

    @staticmethod
    def of_pixels(side: int, binning: int = 1) -> Points:
        return Points((binning - 1) / 2, binning, side)


class Windows(NamedTuple):
    """Along one axis of an image that is binned from the frame. The other sizes count its own pixels."""

    start: int
    size: int
    step: int
    number: int
    binning: int = 1

    @staticmethod
    def across(side: int, size: int, step: int, binning: int = 1) -> Windows:
        """As many as fit, with the same margin at both ends."""
        more, spare = divmod(side - size, step)
        return Windows(spare // 2, size, step, more + 1, binning)

    @property
    def centres(self) -> Points:
        first = (self.start + self.size / 2) * self.binning - 0.5
        return Points(first, self.step * self.binning, self.number)


Grid = tuple[Windows, Windows]
Places = tuple[Points, Points]


def centres_of(grid: Grid) -> Places:
    return grid[0].centres, grid[1].centres


def cut(x: Any, axis: int, windows: Windows) -> Any:
    """A view in which `axis` runs over the windows, and a new one after it over each window's pixels."""
    x = x[(*[slice(None)] * axis, slice(windows.start, None))]
    shape = (*x.shape[:axis], windows.number, windows.size, *x.shape[axis + 1 :])
    strides = (*x.strides[:axis], x.strides[axis] * windows.step, *x.strides[axis:])
    return x._viewing(Span(x._span().address, Layout(shape, x.dtype, strides)))


def _continued(values: Any, axis: int, first: int, last: int) -> Any:
    """The values at indices `first` to `last`, which go on in a straight line beyond the ends."""
    places = iota(values, last - first + 1) + first
    nearest = xp.clip(places, 0, values.shape[axis] - 1)
    beyond = (places - nearest).reshape(-1, *[1] * (values.ndim - 1 - axis))
    edge, inner = (gather(values, [each], axis) for each in (nearest, nearest - xp.sign(places - nearest)))
    return edge + (edge - inner) * xp.abs(beyond).astype(values.dtype)


def _cubic_weights(t: Any, smoothing: bool) -> list[Any]:
    """Of the B-spline, which smooths, or of the Catmull-Rom spline, which goes through the values."""
    u = 1 - t
    if smoothing:
        return [u * u * u / 6, t * t * (t / 2 - 1) + 2 / 3, u * u * (u / 2 - 1) + 2 / 3, t * t * t / 6]
    return [t * u * u / -2, t * t * (1.5 * t - 2.5) + 1, u * u * (1.5 * u - 2.5) + 1, u * t * t / -2]


def _along(values: Any, axis: int, source: Points, target: Points, smoothing: bool) -> Any:
    if source.number == 1:
        return xp.broadcast_to(values, (*values.shape[:axis], target.number, *values.shape[axis + 1 :]))
    offset, scale = (target.first - source.first) / source.step, target.step / source.step
    first, last = math.floor(offset) - 2, math.floor(offset + scale * (target.number - 1)) + 3
    values = stored(_continued(values, axis, first, last))
    at = counting(values, (target.number,), 0) * scale + (offset - first)
    whole, after = xp.floor(at), [1] * (values.ndim - 1 - axis)
    weights = _cubic_weights((at - whole).astype(values.dtype).reshape(-1, *after), smoothing)
    taps = [gather(values, [whole.astype(np.int32) + step], axis) for step in (-1, 0, 1, 2)]
    # About one of the taps, so that a constant field stays exactly what it is.
    return sum(((taps[k] - taps[1]) * weights[k] for k in (0, 2, 3)), taps[1])


def interpolated(values: Any, source: Places, target: Places, *, smoothing: bool = True) -> Any:
    """`values`, whose last two axes run over `source`, at `target`."""
    values = _along(values, values.ndim - 1, source[1], target[1], smoothing)
    return _along(values, values.ndim - 2, source[0], target[0], smoothing)
