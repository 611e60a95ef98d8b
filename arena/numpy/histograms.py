"""Counting values into bins."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.arrays.indexing import Selection, gather, scatter
from arena.graph.dtypes import sum_dtype, total_dtype
from arena.layout import Layout, numeric_array
from arena.numpy.grids import linspace
from arena.numpy.operands import as_array, as_arrays, is_run_time, refuse_if
from arena.numpy.searching import searchsorted
from arena.runtime import creation
from arena.runtime.buffer import on_device
from arena.runtime.dispatch import evaluate
from arena.runtime.numbers import example
from arena.runtime.recording import refusal

__all__ = ["bincount", "histogram"]


def _tally(slots: Any, length: int, weights: Any) -> Any:
    """The counts or summed weights of slots that are in range, in whichever dtype adds best."""
    if weights is None:
        weights = np.int32(1) if slots.size < 2**31 else np.int64(1)  # a GPU adds 32 bits far faster
    else:
        weights = weights.astype(total_dtype(np.add, sum_dtype(weights.dtype)), copy=False)
    totals = creation.empty(slots._live_allocator, Layout.of((length,), weights.dtype))
    totals[...] = 0
    if slots.size:
        scatter(Selection(totals, [slots], 0, False), weights, np.add)
    return totals


def _check_weights(values: Any, weights: Any) -> None:
    if weights is not None and weights.shape != values.shape:
        raise ValueError(f"weights have shape {weights.shape}, but the values have shape {values.shape}")


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    """How often each integer from 0 up occurs, or the sum of its weights. It waits for the device.

    In a compiled function the length is `minlength`, and a value beyond it is an error.

    >>> print(xp.bincount([0, 2, 2], minlength=4))
    [1 0 2 0]
    """
    x = np.zeros(0, np.int64) if isinstance(x, list | tuple) and not x else x
    x, weights = (as_array(x), None) if weights is None else as_arrays(x, weights)
    if x.ndim != 1:
        raise ValueError(f"bincount takes one axis, not shape {x.shape}: ravel() it first")
    if x.dtype.kind not in "biu":
        raise TypeError(f"bincount counts integers, not {x.dtype}: convert with astype(), or use histogram")
    if (length := operator.index(minlength)) < 0:
        raise ValueError(f"minlength must be 0 or more, not {minlength}")
    _check_weights(x, weights)
    if weights is not None and weights.dtype.kind == "c":
        raise TypeError("weights must be real: count their real and imaginary parts in turn")
    # Seen as unsigned, a negative number is the greatest, so one reduction checks both ends.
    unsigned = x.view(f"u{x.itemsize}")
    slots = unsigned if x.dtype == bool else x
    if is_run_time(x):
        text = f"in a compiled function, bincount counts values from 0 to below minlength, here {length}"
        if x.size and not length:
            raise refusal(text)
        refuse_if(((slots < 0) | (slots >= length)).any(), ValueError, text)
    else:
        greatest = int(unsigned.max()) if x.size else -1
        if x.dtype.kind == "i" and greatest > np.iinfo(x.dtype).max:
            raise ValueError("bincount cannot count negative numbers: subtract the minimum first")
        length = max(length, greatest + 1)
    if weights is None:
        return _tally(slots, length, None).astype(np.int64, copy=False)
    return _tally(slots, length, weights.astype(np.float64, copy=False))


def _edges(values: Any, bins: Any, limits: Any) -> NDArray[Any]:
    """NumPy's own, which depend on the data only through their dtype and extremes."""
    if isinstance(bins, str):
        raise ValueError(f"bins is a number or the edges; there are no estimators such as {bins!r}")
    bins = as_array(bins).get() if on_device(bins) else numeric_array(bins)
    extremes = []
    if limits is not None:
        limits = [as_array(each).get()[()] if on_device(each) else each for each in limits]
    elif values.size and not bins.ndim:
        extremes = [each.get() for each in (values.min(), values.max())]
    return np.histogram_bin_edges(np.array(extremes, values.dtype), bins, limits)


def _run_time_edges(values: Any, bins: Any, limits: Any) -> Any:
    """The same in a compiled function, if only its calls know them; else None."""
    if is_run_time(bins) and np.ndim(bins):
        if (edges := as_array(bins).copy()).ndim != 1:
            raise ValueError(f"bins is a number or a vector of edges, not an array of shape {edges.shape}")
        refuse_if((edges[:-1] > edges[1:]).any(), ValueError, "bins must increase monotonically")
        return edges
    if not is_run_time(values) or isinstance(bins, str) or np.ndim(bins):
        return None
    if limits is None and values.size:
        limits = values.min(), values.max()
    if limits is None or not any(map(is_run_time, limits)):
        return None
    count = len(np.histogram_bin_edges([], operator.index(bins)))
    dtype = np.result_type(values.dtype, *(getattr(each, "dtype", None) or example(each) for each in limits))
    first, last = as_arrays(*limits)
    text = "the range of a histogram must be finite, and must not fall"
    refuse_if(~(np.isfinite(first) & np.isfinite(last) & (first <= last)), ValueError, text)
    ends = [np.where(first == last, end + half, end) for end, half in ((first, -0.5), (last, 0.5))]
    return linspace(ends[0], ends[1], count, dtype=dtype if dtype.kind == "f" else np.float64)


def _position(x: Any, first: Any, scale: Any) -> Any:
    return (x.astype(scale.dtype) - first) * scale


def _nearest_edge(x: Any, first: Any, scale: Any, bins: Any) -> Any:
    return np.fmin(np.fmax(_position(x, first, scale) + 0.5, 0), bins).astype(np.int32)


def _slot_beside(x: Any, nearest: Any, edge: Any, last: Any) -> Any:
    return nearest + ((x >= edge) & (x != last))


def _slot_closing_last(x: Any, slot: Any, last: Any, bins: Any) -> Any:
    return np.where(x == last, bins, slot)


def _searched_slots(values: Any, table: Any) -> Any:
    return evaluate(
        _slot_closing_last, values, searchsorted(table, values, "right"), table[-1], len(table) - 1
    )


def _slots(values: Any, edges: NDArray[Any], table: Any) -> Any:
    """1 more than each value's bin. What lies outside is in the first or the last slot."""
    bins, real = len(edges) - 1, np.result_type(values.dtype, edges.dtype, np.float32).type
    with np.errstate(all="ignore"):
        first, scale = real(edges[0]), real(bins) / (real(edges[-1]) - real(edges[0]))
        even = bins < 1 << 20 and np.all(abs(_position(edges, first, scale) - np.arange(bins + 1)) < 0.25)
    if not even:
        return _searched_slots(values, table)
    # Rounding cannot miss by a whole bin, so one exact comparison with the nearest edge settles it.
    nearest = evaluate(_nearest_edge, values, first, scale, bins)
    return evaluate(_slot_beside, values, nearest, gather(table, [nearest]), edges[-1], out=nearest)


def _density(counts: Any, low: Any, high: Any, total: Any) -> Any:
    return counts / (high - low).astype(np.float64) / total


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Any, Any]:
    """The counts in each bin, and the bins' edges. Without `range` or edges it waits for the device.

    >>> print(*xp.histogram([0, 1, 1, 4], bins=2))
    [3 1] [0. 2. 4.]
    """
    a, weights = (as_array(a), None) if weights is None else as_arrays(a, weights)
    _check_weights(a, weights)
    if a.dtype.kind == "c":
        raise TypeError("complex numbers have no bins: pass their real part or abs()")
    a = a.view(np.uint8) if a.dtype == bool else a
    table = _run_time_edges(a, bins, range)
    edges = _edges(a, bins, range) if table is None else table
    if not edges.size:
        raise ValueError("bins has no edges: pass a number of bins, or their edges")
    if table is None:
        table = creation.asarray(a._live_allocator, edges)
    slots = _searched_slots(a, table) if table is edges else _slots(a, edges, table)
    totals = _tally(slots, len(edges) + 1, weights)
    counts = totals[1:-1].astype(np.int64 if weights is None else weights.dtype)
    return evaluate(_density, counts, table[:-1], table[1:], counts.sum()) if density else counts, table
