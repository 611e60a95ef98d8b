"""An array's values between its elements: the nearest, linear, and the cubic B-spline."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import gather
from arena.graph import operations
from arena.graph.indices import Index
from arena.graph.node import Node
from arena.graph.tracer import Tracer
from arena.layout import DType
from arena.ndimage.boundaries import counting, region, source_of
from arena.ndimage.running import DOUBLE, as_dtype, rounded, scalar, stored, truncated, working_dtype
from arena.ndimage.separable import symmetric
from arena.runtime.dispatch import evaluate
from arena.runtime.recording import recorder

POLE = math.sqrt(3) - 2
MARGIN = 4  # the coefficients kept beyond each edge, for the taps of a point there
PADDING = 12  # and before those, with a mode that levels off, for the prefilter's ringing
# For each mode, the filters' mode that continues the array as it does.
_CONTINUED = {
    "constant": "mirror",
    "wrap": "mirror",
    "grid-wrap": "wrap",
    "grid-constant": "constant",
    "grid-mirror": "reflect",
}


@dataclass(frozen=True)
class Spline:
    order: int
    mode: str
    prefilter: bool

    @property
    def edge(self) -> str:
        return _CONTINUED.get(self.mode, self.mode)

    @property
    def levels_off(self) -> bool:
        return self.edge in ("nearest", "constant")

    @property
    def margin(self) -> int:
        return 0 if self.order < 3 else MARGIN + PADDING * (self.prefilter and self.levels_off)


class _Tap(NamedTuple):
    """One axis' share of a load: `places + step` in the flat array, or `cval` where not `inside`."""

    places: Any
    step: int
    weight: Any
    inside: Any = None


def _coefficients(given: Any, spline: Spline, cval: Any, axes: range) -> Any:
    """With a margin, so that a point's 4, 16 or 64 taps lie at fixed distances from its first."""
    x, margin = as_dtype(given, cval.dtype), spline.margin
    if not spline.prefilter:
        starts = tuple(-margin * (axis in axes) for axis in range(x.ndim))
        shape = tuple(side - 2 * start for side, start in zip(x.shape, starts, strict=True))
        return region(x, starts, shape, spline.edge, cval)
    # The recursion's response to one element, cut off where it falls below the last digit.
    radius = int(math.log(np.finfo(x.dtype).eps) / math.log(-POLE))
    half = [math.sqrt(3) * POLE**distance for distance in range(radius + 1)]
    half[-1] /= 1 - POLE  # the tail's sum, so that a constant stays what it is
    # SciPy pads the input in its own dtype, and takes `cval` itself only beyond that.
    padding = truncated(cval, given.dtype)
    for axis in axes:
        x = symmetric(x, axis, half, spline.edge, padding, margin=margin)
    if spline.edge != "constant":
        return x
    places = {axis: counting(x, x.shape, axis) - margin for axis in axes}
    near = ((at >= -PADDING) & (at < given.shape[axis] + PADDING) for axis, at in places.items())
    return xp.where(functools.reduce(operator.and_, near), x, cval)


def _folded(at: Any, side: int, spline: Spline) -> Any:
    """Coordinates with the same values, from -1 to `side`, or for "grid-wrap" from `-side`."""
    if spline.levels_off or spline.mode == "constant":
        return at
    if side == 1:
        return at * 0
    period = {"mirror": 2 * side - 2, "reflect": 2 * side, "wrap": side}[spline.edge]
    period = side - 1 if spline.mode == "wrap" else period
    rest = at - xp.trunc(at / period) * period  # which keeps its sign, and so its digits
    if spline.mode == "wrap":
        return xp.where(at < 0, rest + period, xp.where(at > period, rest, at))
    if spline.edge == "wrap":
        return rest
    # Which side of an edge a point falls on decides ties for order 0, so these limits are SciPy's.
    twice = int(spline.edge == "reflect")
    below = xp.where(rest < -side if twice else rest <= 1 - side, rest + period, -twice - rest)
    return xp.where(rest < 0, below, xp.where(rest >= side, period - twice - rest, rest))


def _weights(fraction: Any, order: int) -> list[Any]:
    rest = 1 - fraction
    if order == 1:
        return [rest, 1 - rest]
    squares = fraction * fraction, rest * rest
    return [
        squares[1] * rest * (1 / 6),
        squares[0] * (fraction * 0.5 - 1) + 2 / 3,
        squares[1] * (rest * 0.5 - 1) + 2 / 3,
        squares[0] * fraction * (1 / 6),
    ]


def _taps(at: Any, side: int, stride: int, spline: Spline, real: DType, index: DType) -> list[_Tap]:
    margin, wraps = spline.margin, spline.edge == "wrap"
    reach = max(margin - 1, 2) if spline.levels_off else 1
    low, high = -side if wraps else -reach, side + max(reach - 2, 0)
    at = _folded(at, side, spline)
    # Unlike `clip`, this turns NaN into a limit, which keeps every load inside the array.
    at = xp.where(at > high, high, xp.where(at > low, at, low))
    whole = xp.floor(at if spline.order else at + 0.5)
    weights = _weights(as_dtype(at - whole, real), spline.order) if spline.order else [None]
    first = whole.astype(index)
    if wraps:
        first = xp.where(first < 0, first + side, first)
    if margin:
        places = (first + (margin - 1)) * stride
        return [_Tap(places, tap * stride, weight) for tap, weight in enumerate(weights)]
    taps = []
    for tap, weight in enumerate(weights):
        place = first + tap if tap else first
        source = source_of(place, side, spline.edge, reach=2)
        taps.append(_Tap(source * stride, 0, weight, source == place if spline.edge == "constant" else None))
    return taps


def taken(source: Tracer, places: Tracer, step: int) -> Tracer:
    """A gather that neither wraps nor clips its index, which would cost more than all the rest of a tap.

    `places` must not be negative even before the `step`, since the host adds that to the array's start.
    """
    return Tracer(
        Node(operations.TAKE, (source.node, places.node), places.shape, source.dtype, (Index(None, step),))
    )


def _value(source: Any, taps: Sequence[_Tap], work: DType, cval: Any) -> Any:
    places, step = functools.reduce(operator.add, (tap.places for tap in taps)), sum(tap.step for tap in taps)
    if recorder() is None:
        value = gather(source.reshape(-1), [places + step])
    else:
        value = evaluate(taken, source, places, static=(step,))
    value = as_dtype(value, work)
    if taps[0].inside is None:
        return value
    return xp.where(functools.reduce(operator.and_, (tap.inside for tap in taps)), value, cval)


def _blend(source: Any, axes: Sequence[list[_Tap]], work: DType, cval: Any, *chosen: _Tap) -> Any:
    """Axis by axis, which takes the fewest products."""
    if not axes:
        return _value(source, chosen, work, cval)
    terms = (_blend(source, axes[1:], work, cval, *chosen, tap) * tap.weight for tap in axes[0])
    if len(axes) < 3:
        return functools.reduce(operator.add, terms)
    # 64 taps overfill a kernel. Left to split it, the compiler would store every weight.
    return stored(next(terms) + next(terms)) + next(terms) + next(terms)


def _blend_corners(source: Any, axes: Sequence[list[_Tap]], work: DType, cval: Any) -> Any:
    """In SciPy's order, since blends of integers often end in a half, where the last digit counts."""
    terms = (
        functools.reduce(
            operator.mul,
            (tap.weight for tap in taps if tap.weight is not None),
            _value(source, taps, work, cval),
        )
        for taps in itertools.product(*axes)
    )
    return functools.reduce(operator.add, terms)


def sampled(x: Any, dtype: DType, coordinates: Sequence[Any], spline: Spline, cval: Any) -> Any:
    """The values at `coordinates`, an array for each axis. Together they broadcast to the result's shape.

    With one array too few, `x` is a stack, and the result's first axis runs over its frames.
    """
    first = x.ndim - len(coordinates)
    work = working_dtype(x.dtype, dtype)
    real, cval = np.finfo(work).dtype, scalar(cval, work, x)
    source = _coefficients(x, spline, cval, range(first, x.ndim)) if spline.order == 3 else x
    index = np.dtype(np.int32 if source.size < 2**29 else np.int64)
    # Single precision is kept where nothing that is done to a coordinate rounds it.
    single = real != DOUBLE and spline.order and spline.mode != "wrap" and max(x.shape) < 2**22
    axes, valid = [], []
    for axis, (given, side) in enumerate(zip(coordinates, x.shape[first:], strict=True), first):
        at = given if single and given.dtype == np.float32 else as_dtype(given, DOUBLE)
        axes.append(_taps(at, side, math.prod(source.shape[axis + 1 :]), spline, real, index))
        if spline.mode == "constant":
            valid.append((at >= 0) & (at <= side - 1))
        else:
            valid.append(at == at if spline.levels_off else xp.isfinite(at))
    if first:
        starts = counting(x, (len(x), *[1] * (max(at.ndim for at in coordinates) - 1)), 0)
        starts = (starts * math.prod(source.shape[1:])).astype(index)
        axes[0] = [tap._replace(places=tap.places + starts) for tap in axes[0]]
    values = (_blend if spline.order == 3 else _blend_corners)(source, axes, work, cval)
    return rounded(xp.where(functools.reduce(operator.and_, valid), values, cval), dtype)
