"""Linear interpolation in a table."""

from typing import Any

import numpy as np

from arena.arrays.indexing import gather, iota
from arena.graph import primitives
from arena.graph.tracer import from_parts
from arena.numpy.operands import as_arrays, contiguous, is_run_time, refuse_if
from arena.runtime.dispatch import evaluate

__all__ = ["interp"]


def _on_the_line(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    if y0.dtype.kind == "c":
        return from_parts(
            _on_the_line(x, x0, x1, y0.real, y1.real), _on_the_line(x, x0, x1, y0.imag, y1.imag)
        )
    # Beside an infinite value, NumPy tries from the other end, and then takes a level line as it is.
    slope = (y1 - y0) / (x1 - x0)
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    return np.where(np.isnan(forward), np.where(np.isnan(backward) & (y0 == y1), y0, backward), forward)


def _interpolated(
    x: Any, x0: Any, x1: Any, y0: Any, y1: Any, first: Any, last: Any, left: Any, right: Any
) -> Any:
    inside = np.where(x == x0, y0, _on_the_line(x, x0, x1, y0, y1))
    value = np.where(x < first, left.astype(y0.dtype), np.where(x > last, right.astype(y0.dtype), inside))
    return np.where(np.isnan(x), x, value)


def _periodic(knots: Any, values: Any, period: Any) -> tuple[Any, Any]:
    """The table sorted within one period, with one more entry from the period on either side."""
    knots, count = knots % period, len(knots)
    places = iota(knots, count + 2) - 1
    order = gather(evaluate(primitives.sort, knots, static=(True, None)), [places % count])
    return gather(knots, [order]) + places // count * period, gather(values, [order])


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """The values at `x` of the straight lines through the points `(xp, fp)`, where `xp` increases.

    >>> print(xp.interp([0.5, 3], [0, 1, 2], [0, 10, 30]))
    [ 5. 30.]
    """
    x, knots, values = as_arrays(x, xp, fp)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"xp and fp are vectors of one length, at least 1, not of shapes {knots.shape} and {values.shape}"
        )
    ends = [end for end in (left, right) if end is not None and values.dtype.kind != "c"]
    if any(np.iscomplexobj(each) for each in (x, knots, *ends)):
        raise TypeError("x and xp must be real, and so must left and right unless fp is complex")
    x, knots = x.astype(np.float64, copy=False), contiguous(knots.astype(np.float64, copy=False))
    values = values.astype(np.result_type(values.dtype, np.float64), copy=False)
    if period is not None:
        text = "period must not be 0: pass None for a table that does not repeat"
        if is_run_time(period):
            period = abs(as_arrays(x, period)[1].astype(np.float64))
            refuse_if(period == 0, ValueError, text)
        elif not (period := abs(float(period))):
            raise ValueError(text)
        x, (knots, values), left, right = x % period, _periodic(knots, values, period), None, None
    # A search gives 0 to len(knots). The knots on either side are tabulated for each, wrapping at the ends.
    found = evaluate(primitives.search, knots, x, static=(True,), allocator=x._allocator)
    places = iota(knots, len(knots) + 1)
    sides = places - 1, places - len(knots)
    corners = [gather(gather(table, [side]), [found]) for table in (knots, values) for side in sides]
    left, right = values[0] if left is None else left, values[-1] if right is None else right
    return evaluate(_interpolated, x, *corners, knots[0], knots[-1], left, right)
