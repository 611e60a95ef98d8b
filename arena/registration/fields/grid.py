"""Where windows lie, and a field's values between their centres."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.graph import operations
from arena.graph.indices import Index, counters, ravel
from arena.graph.node import Node
from arena.graph.tracer import Tracer
from arena.graph.values import viewed
from arena.layout import Layout, Span
from arena.runtime.dispatch import evaluate


class Points(NamedTuple):
    """Evenly spaced places along one axis, in the frame's pixels."""

    first: float
    step: float
    number: int

    @staticmethod
    def of_pixels(side: int, binning: int = 1) -> Points:
        return Points((binning - 1) / 2, binning, side)

    @property
    def places(self) -> NDArray[np.float64]:
        return self.first + self.step * np.arange(self.number, dtype=float)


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


def _cubic_weights(t: NDArray[Any], smoothing: bool) -> list[NDArray[Any]]:
    """Of the B-spline, which smooths, or of the Catmull-Rom spline, which goes through the values."""
    u = 1 - t
    if smoothing:
        return [u**3 / 6, t * t * (t / 2 - 1) + 2 / 3, u * u * (u / 2 - 1) + 2 / 3, t**3 / 6]
    return [t * u * u / -2, t * t * (1.5 * t - 2.5) + 1, u * u * (1.5 * u - 2.5) + 1, u * t * t / -2]


def _taps(source: Points, target: Points, smoothing: bool) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """For each target, the first of up to four sources, and their weights. The ends go straight on."""
    at = (target.places - source.first) / source.step
    whole, each, count = np.floor(at).astype(int), np.arange(target.number), min(source.number, 4)
    first, weights = np.clip(whole - 1, 0, source.number - count), np.zeros((count, target.number))
    for tap, weight in enumerate(_cubic_weights(at - whole, smoothing), -1):
        nearest = np.clip(whole + tap, 0, source.number - 1)
        beyond = (whole + tap - nearest) * (count > 1)
        weights[nearest - first, each] += weight * (1 + abs(beyond))
        weights[nearest - np.sign(beyond) - first, each] -= weight * abs(beyond)
    return first.astype(np.int32), weights.astype(np.float32)


def _taken(values: Tracer, first: Tracer, axis: int, tap: int) -> Tracer:
    """A gather along `axis` that does not clip its indices, since that would take a kernel of its own."""
    shape = (*values.shape[:axis], first.shape[0], *values.shape[axis + 1 :])
    strides, places = Layout.of(values.shape, np.uint8).strides, counters(shape)
    offsets = viewed((first * strides[axis]).node, shape, places[axis])
    rest = ravel([Index(None, tap) if k == axis else each for k, each in enumerate(places)], values.shape)
    return Tracer(Node(operations.TAKE, (values.node, offsets), shape, values.dtype, (rest,)))


def _along(values: Any, axis: int, source: Points, target: Points, smoothing: bool) -> Any:
    first, weights = _taps(source, target, smoothing)
    weights = weights.reshape(*weights.shape, *[1] * (values.ndim - 1 - axis))
    pivot, *others = (evaluate(_taken, values, first, static=(axis, tap)) for tap in range(len(weights)))
    # About one of the taps, so that a constant field stays exactly what it is.
    return sum(((each - pivot) * weight for each, weight in zip(others, weights[1:], strict=True)), pivot)


def interpolated(values: Any, source: Places, target: Places, *, smoothing: bool = True) -> Any:
    """`values`, whose last two axes run over `source`, at `target`."""
    values = _along(values, values.ndim - 1, source[1], target[1], smoothing)
    return _along(values, values.ndim - 2, source[0], target[0], smoothing)
