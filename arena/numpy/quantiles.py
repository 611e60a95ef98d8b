"""Order statistics. Each sorts rows, picks the two neighbours of a rank, and blends them."""

import math
from typing import Any

import numpy as np

from arena.arrays import indexing
from arena.graph import primitives
from arena.layout import DType, Layout, numeric_array
from arena.numpy.operands import as_array, checked_axes, contiguous, delivered, is_run_time, refuse_if
from arena.numpy.reductions import counted, mean_dtype
from arena.runtime import creation
from arena.runtime.buffer import on_device
from arena.runtime.dispatch import evaluate
from arena.runtime.numbers import fixed

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_PICKING = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
_METHODS = ("linear", "midpoint", *_PICKING)


# The next three take NumPy's values if all rows have the same count, and tracers if not.


def _rank(share: Any, count: Any) -> Any:
    return np.maximum(count - 1, 0) * share


def _lower(share: Any, count: Any, method: str) -> Any:
    return _PICKING.get(method, np.floor)(_rank(share, count)).astype(np.int64)


def _upper(share: Any, count: Any, method: str) -> Any:
    if method == "median":
        return _lower(share, count, "higher")
    return np.minimum(_lower(share, count, method) + (method not in _PICKING), np.maximum(count - 1, 0))


def _blend(low: Any, high: Any, last: Any, share: Any, count: Any, method: str, dtype: DType) -> Any:
    if method in _PICKING:
        return np.where(np.isnan(last), last, low)
    low, high = (each.astype(np.result_type(dtype, np.float64)) for each in (low, high))
    if method == "median":
        value = np.where(low == high, low, (low + high) * 0.5)
    else:
        weight = (rank := _rank(share, count)) - np.floor(rank)
        weight = np.where(weight > 0, 0.5, 0.0) if method == "midpoint" else weight
        # From the nearer end, so that it is exact at both.
        value = np.where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    return np.where(np.isnan(last), last, value).astype(dtype)


def _order_statistic(
    array: Any, shares: Any, axis: Any, keepdims: bool, method: str, dtype: DType, skips_nan: bool
) -> Any:
    axes = sorted(checked_axes(axis, array.ndim))
    kept = [each for each in range(array.ndim) if each not in axes]
    sides = [1 if each in axes else side for each, side in enumerate(array.shape) if keepdims or each in kept]
    shape, length = (*shares.shape, *sides), math.prod(array.shape[each] for each in axes)
    if not array.size or not shares.size:
        dtype = dtype if length else mean_dtype(dtype)
        return creation.empty(array._live_allocator, Layout.of(shape, dtype)).fill(0 if length else np.nan)
    rows = contiguous(array.transpose(*kept, *axes)).reshape(-1, length)
    share = shares.reshape(-1, 1) if shares.ndim else shares[()]
    skips_nan = skips_nan and array.dtype.kind in "fc"
    if skips_nan or is_run_time(shares):
        count, rows = counted(rows, 1, False) if skips_nan else length, evaluate(primitives.sort, rows)
        each_row = indexing.iota(rows, len(rows))
        low, high = (
            indexing.gather(rows, [each_row, evaluate(pick, share, count, static=(method,))])
            for pick in (_lower, _upper)
        )
        last = low if skips_nan else rows[:, -1]
    else:
        count = length
        picks = [pick(share, count, method) for pick in (_lower, _upper)]
        places = {length - 1} if array.dtype.kind in "fc" else set()  # which shows whether there is a NaN
        places.update(np.ravel(picks).tolist())
        rows = evaluate(primitives.sort, rows, static=(False, tuple(sorted(places))))
        low, high = (
            indexing.gather(rows.T, [pick[:, 0]]) if shares.ndim else rows[:, int(pick)] for pick in picks
        )
        last = rows[:, -1]
    return evaluate(_blend, low, high, last, share, count, static=(method, dtype)).reshape(shape)


def _median(a: Any, axis: Any, out: Any, keepdims: bool, skips_nan: bool) -> Any:
    a = as_array(a)
    result = _order_statistic(a, np.array(0.5), axis, keepdims, "median", mean_dtype(a.dtype), skips_nan)
    return delivered(result, out, "unsafe")


def _quantile(
    a: Any, q: Any, whole: int, axis: Any, out: Any, method: str, keepdims: bool, skips_nan: bool
) -> Any:
    a, q = as_array(a), fixed(q)  # known ranks need less than a whole sort
    given = as_array(q) if is_run_time(q) else as_array(q).get() if on_device(q) else numeric_array(q)
    if method not in _METHODS:
        raise ValueError(f"method is one of {', '.join(map(repr, _METHODS))}, not {method!r}")
    if a.dtype.kind == "c" or given.dtype.kind == "c":
        raise TypeError("complex numbers have no quantiles: pass their real part or abs()")
    inside = ((given >= 0) & (given <= whole)).all()
    if is_run_time(q):
        refuse_if(~inside, ValueError, f"q must be in the range [0, {whole}]")
    elif not inside:
        raise ValueError(f"q must be in the range [0, {whole}], not {given}")
    shares = given if whole == 1 else given / whole
    if method == "linear" and shares.dtype.kind != "f":
        method = "lower"  # at 0 or 1 there is nothing to blend, and NumPy keeps the dtype
    if method in _PICKING:
        dtype = a.dtype
    elif a.dtype == bool:
        raise TypeError("bools cannot be interpolated: convert with astype(), or pass method='nearest'")
    else:
        dtype = np.result_type(a.dtype, 0.5 if type(q) in (int, float) else mean_dtype(shares.dtype))
    result = _order_statistic(a, shares.astype(np.float64), axis, keepdims, method, dtype, skips_nan)
    return delivered(result, out)


def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    """The middle value along the given axes. `overwrite_input` is a permission that is never used.

    >>> print(xp.median([7, 1, 4, 2]))
    3.0
    """
    return _median(a, axis, out, keepdims, False)


def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    """The median of the values that are not NaN.

    >>> print(xp.nanmedian([7, np.nan, 1]))
    4.0
    """
    return _median(a, axis, out, keepdims, True)


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """The value below which a share `q` lies, by the method linear, lower, higher, nearest or midpoint.

    >>> print(xp.quantile([0, 4, 8], [0.25, 1]))
    [2. 8.]
    """
    return _quantile(a, q, 1, axis, out, method, keepdims, False)


def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """As `quantile`, with `q` from 0 to 100.

    >>> print(xp.percentile([0, 4, 8], 75))
    6.0
    """
    return _quantile(a, q, 100, axis, out, method, keepdims, False)


def nanquantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """The quantile of the values that are not NaN.

    >>> print(xp.nanquantile([0, np.nan, 8], 0.25))
    2.0
    """
    return _quantile(a, q, 1, axis, out, method, keepdims, True)


def nanpercentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """The percentile of the values that are not NaN.

    >>> print(xp.nanpercentile([0, np.nan, 8], 75))
    6.0
    """
    return _quantile(a, q, 100, axis, out, method, keepdims, True)
