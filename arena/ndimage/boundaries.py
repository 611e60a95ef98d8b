"""An array, continued beyond its edges by a filter's mode, and the neighbours of its elements."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import arena.numpy as xp
from arena.arrays.indexing import gather, iota
from arena.graph.indices import Index, counters, ravel
from arena.graph.tracer import Tracer
from arena.graph.values import viewed
from arena.layout import Layout, Shape, Span
from arena.ndimage.running import scalar, stored
from arena.runtime.dispatch import evaluate
from arena.runtime.recording import recorder

# Up to this many neighbours are written out one by one, and still fit a kernel. More are a reduction.
MOST_TAPS = 97
# With "constant" each is tested for the edge. More than these, in a line or otherwise, read a padded copy.
MOST_TESTED_IN_LINE, MOST_TESTED = 41, 24


def along(axis: int, ndim: int, value: int, others: int = 0) -> Shape:
    return tuple(value if each == axis else others for each in range(ndim))


def counting(like: Any, shape: Shape, axis: int) -> Any:
    """Each element's index along one axis, to be broadcast along the others."""
    return iota(like, shape[axis]).reshape(along(axis, len(shape), shape[axis], 1))


def source_of(places: Any, side: int, mode: str, reach: int | None = None) -> Any:
    """The element that is repeated at each of these places, which lie at most `reach` outside the axis."""
    if mode in ("nearest", "constant") or side == 1:
        return xp.minimum(xp.maximum(places, 0), side - 1)
    near = reach is not None and reach < side
    if mode == "wrap":
        if not near:
            return places % side
        return xp.where(places < 0, places + side, xp.where(places >= side, places - side, places))
    twice = int(mode == "reflect")  # whether the element at an edge comes twice
    period = 2 * (side - 1 + twice)
    places = xp.maximum(places, -twice - places) if near else places % period
    return xp.minimum(places, period - twice - places)


def _formula_for(place: Index, side: int, mode: str) -> Index:
    """`source_of`, as index arithmetic."""
    last, twice = side - 1, int(mode == "reflect")
    if mode in ("nearest", "constant") or not last or (place.low >= 0 and place.high <= last):
        return place.clamped(last)
    if mode == "wrap":
        return place % side
    if place.low < -last - twice or place.high > 2 * last + twice:
        place %= 2 * (last + twice)
    # Twice the nearest edge less the place. The last clamp changes nothing, but tells the compiler the range.
    edges = place.clamped(last) + (place + twice).clamped(last + 2 * twice) - twice
    return (edges - place).clamped(last)


def _viewed(x: Tracer, starts: Shape, shape: Shape, mode: str) -> Tracer:
    axes = zip(counters(shape), starts, x.shape, strict=True)
    places = [_formula_for(place + start, side, mode) for place, start, side in axes]
    return Tracer(viewed(x.node, shape, ravel(places, x.shape)))


def _filled(part: Any, x: Any, starts: Shape, mode: str, cval: Any) -> Any:
    if mode != "constant":
        return part
    inside = []
    for axis, (start, side) in enumerate(zip(starts, x.shape, strict=True)):
        if start < 0:
            inside.append(counting(x, part.shape, axis) >= -start)
        if start + part.shape[axis] > side:
            inside.append(counting(x, part.shape, axis) < side - start)
    if not inside:
        return part
    return xp.where(functools.reduce(operator.and_, inside), part, scalar(cval, x.dtype, x))


def region(x: Any, starts: Shape, shape: Shape, mode: str, cval: Any) -> Any:
    """The part of the continued array that begins at `starts`. In a graph it is a view, and costs no copy."""
    if recorder() is not None:
        part = evaluate(_viewed, x, static=(starts, shape, mode))
    else:
        axes = enumerate(zip(starts, x.shape, strict=True))
        part = gather(x, [source_of(counting(x, shape, k) + start, side, mode) for k, (start, side) in axes])
    return _filled(part, x, starts, mode, cval)


def padded(x: Any, sides: Shape, starts: Shape, mode: str, cval: Any, shape: Shape | None = None) -> Any:
    """With room for a window at each element of `shape`, by default that of `x`."""
    whole = tuple(length + side - 1 for length, side in zip(shape or x.shape, sides, strict=True))
    return region(x, starts, whole, mode, cval)


def windows(room: Any, sides: Shape) -> Any:
    """A view of a padded array. The first half of its axes runs over a window, and the rest moves that."""
    room = stored(room)  # or else the compiler may store the view, with every window written out
    shape = tuple(length - side + 1 for length, side in zip(room.shape, sides, strict=True))
    layout = Layout((*sides, *shape), room.dtype, room.strides * 2)
    return room._viewing(Span(room._span().address, layout))


def over_windows(values: Any) -> Any:
    """An array of a window's shape, to be broadcast over `windows`."""
    return values[(..., *[None] * values.ndim)]


class Neighbours:
    """`neighbours[place]` has, for each element, the one at that place in its window."""

    def __init__(
        self, x: Any, sides: Shape, starts: Shape, mode: str, cval: Any, taps: int, shape: Shape | None = None
    ) -> None:
        self._x, self._starts, self._shape, self._edge = x, starts, shape or x.shape, (mode, cval)
        most = MOST_TESTED_IN_LINE if math.prod(sides) in sides else MOST_TESTED
        copies = recorder() is None or (mode == "constant" and taps > most)
        self._windows = windows(padded(x, sides, starts, mode, cval, shape), sides) if copies else None

    def __getitem__(self, place: Sequence[int]) -> Any:
        if self._windows is not None:
            return self._windows[tuple(place)]
        return region(self._x, tuple(map(operator.add, self._starts, place)), self._shape, *self._edge)
