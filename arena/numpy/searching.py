"""Finding elements: the extremes, the true ones, and places in a sorted array."""

import operator
from typing import Any

import numpy as np

from arena.arrays import indexing
from arena.arrays.views import reshaped, view
from arena.graph import primitives
from arena.layout import DType
from arena.numpy.operands import apply, as_array, as_arrays, contiguous, delivered, is_run_time, refuse_if
from arena.numpy.reductions import folded_axes, last_value, reduced, static_axis
from arena.runtime.dispatch import evaluate

__all__ = [
    "argmax",
    "argmin",
    "argwhere",
    "count_nonzero",
    "digitize",
    "flatnonzero",
    "nanargmax",
    "nanargmin",
    "nonzero",
    "searchsorted",
    "where",
]

_MISSING: Any = object()


def _place(x: Any, fold: np.ufunc, axis: int, keepdims: bool, skips_nan: bool) -> Any:
    values = np.where(np.isnan(x), last_value(fold, x.dtype), x) if skips_nan else x
    return primitives.arg_reduce(values, fold, folded_axes(axis, x.ndim)[0], keepdims)


def _has_a_number(x: Any, axis: Any) -> Any:
    return primitives.reduce(x == x, np.add, folded_axes(axis, x.ndim))


def _extreme_place(
    fold: np.ufunc, a: Any, axis: Any, out: Any, keepdims: Any, skips_nan: bool = False
) -> Any:
    array, axis = as_array(a), None if axis is None else operator.index(axis)
    skips_nan = skips_nan and array.dtype.kind in "fc"
    if skips_nan:
        filled = reduced(np.multiply, evaluate(_has_a_number, array, static=(axis,)), None, bool, None, False)
        text = "a slice is empty or all NaN, so it has no extreme: fill it with nan_to_num() first"
        refuse_if(~filled, ValueError, text)
    if axis is None or not array.ndim:
        flat = view(contiguous(array), reshaped, (array.size,), "C")
        result = evaluate(_place, flat, static=(fold, axis or 0, False, skips_nan))
        result = result.reshape((1,) * array.ndim) if keepdims else result
    else:
        result = evaluate(_place, array, static=(fold, axis, bool(keepdims), skips_nan))
    return delivered(result, out)


def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The place of the first maximum or NaN along an axis, or in the flattened array.

    >>> print(xp.argmax([[1, 9], [9, 2]]))
    1
    """
    return _extreme_place(np.maximum, a, axis, out, keepdims)


def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The place of the first minimum or NaN along an axis, or in the flattened array.

    >>> print(xp.argmin([[1, 9], [9, 2]], axis=0))
    [0 1]
    """
    return _extreme_place(np.minimum, a, axis, out, keepdims)


def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """As `argmax`, leaving NaN out. It waits for the device, to refuse a slice that is all NaN.

    >>> print(xp.nanargmax([np.nan, 1, 3]))
    2
    """
    return _extreme_place(np.maximum, a, axis, out, keepdims, True)


def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """As `argmin`, leaving NaN out. It waits for the device, to refuse a slice that is all NaN.

    >>> print(xp.nanargmin([np.nan, 1, 3]))
    1
    """
    return _extreme_place(np.minimum, a, axis, out, keepdims, True)


def flatnonzero(a: Any) -> Any:
    """The places of the elements that are not zero, in the flattened array. It waits for the device.

    >>> print(xp.flatnonzero([[0, 5], [7, 0]]))
    [1 2]
    """
    return indexing.flatnonzero(as_array(a).astype(bool, copy=False))


def nonzero(a: Any) -> tuple[Any, ...]:
    """For each axis, the coordinates of the elements that are not zero. It waits for the device.

    >>> print(*xp.nonzero([[0, 5], [7, 0]]))
    [0 1] [1 0]
    """
    a = as_array(a)
    if not a.ndim:
        raise ValueError("a 0-d array has no coordinates: pass atleast_1d() of it")
    return tuple(indexing.unravelled(flatnonzero(a), a.shape))


def _coordinates(flat: Any, strides: Any, sides: Any) -> Any:
    return flat // strides % sides


def argwhere(a: Any) -> Any:
    """A row of coordinates for each element that is not zero. It waits for the device.

    >>> print(xp.argwhere([[0, 5], [0, 0]]))
    [[0 1]]
    """
    a = as_array(a)
    strides = np.array([np.prod(a.shape[axis + 1 :]) for axis in range(a.ndim)], np.int64)
    return evaluate(_coordinates, flatnonzero(a)[:, None], strides, np.array(a.shape, np.int64))


def _count(x: Any, axis: Any, keepdims: bool) -> Any:
    return primitives.reduce(x.astype(bool).astype(np.int64), np.add, folded_axes(axis, x.ndim), keepdims)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """How many elements along the given axes are not zero.

    >>> print(xp.count_nonzero([0, 5, 7]))
    2
    """
    return evaluate(_count, as_array(a), static=(static_axis(axis), bool(keepdims)))


def where(condition: Any, x: Any = _MISSING, y: Any = _MISSING, /) -> Any:
    """`x` where the condition holds and `y` elsewhere. With the condition alone, it is `nonzero`.

    >>> print(xp.where([True, False], 1, [8, 9]))
    [1 9]
    """
    if y is not _MISSING:
        return apply(np.where, condition, x, y)
    if x is not _MISSING:
        raise ValueError("where takes both x and y, or neither")
    return nonzero(condition)


def _packed(array: Any, dtype: DType) -> Any:
    return contiguous(array) if array.dtype == dtype else array.astype(dtype)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """The places at which to insert `v` so that `a` stays sorted. With `sorter` it waits for the device.

    >>> print(xp.searchsorted([1, 3, 5], [3, 6], side="right"))
    [2 3]
    """
    if side not in ("left", "right"):
        raise ValueError(f"side is 'left' or 'right', not {side!r}")
    a, v = as_arrays(a, v)
    if a.ndim != 1:
        raise ValueError(f"the sorted array must have one axis, not shape {a.shape}")
    if sorter is not None:
        sorter = as_arrays(a, sorter)[1]
        if sorter.dtype.kind not in "iu":
            raise TypeError(f"sorter holds the integers that argsort gives, not {sorter.dtype}")
        text = f"sorter must hold {a.size} indices from 0 to {a.size - 1}, as argsort gives"
        if sorter.shape != a.shape:
            raise ValueError(text)
        refuse_if(((sorter < 0) | (sorter >= a.size)).any(), ValueError, text)
        a = indexing.gather(a, [sorter])
    dtype = np.result_type(a.dtype, v.dtype)
    return evaluate(primitives.search, _packed(a, dtype), _packed(v, dtype), static=(side == "right",))


def _falls(earlier: Any, later: Any) -> Any:
    """Whether some step is down. NaN is last, as in a sort."""
    return primitives.reduce((later < earlier) | (np.isnan(earlier) & ~np.isnan(later)), np.add, (0,))


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    """The bin of each value, for edges that rise or fall. It waits for the device, to learn which.

    >>> print(xp.digitize([0.5, 2.5], [0, 1, 2]))
    [1 3]
    """
    x, bins = as_arrays(x, bins)
    if "c" in (x.dtype.kind, bins.dtype.kind):
        raise TypeError("complex numbers have no bins: pass their real part or abs()")
    if bins.ndim != 1:
        raise ValueError(f"bins must have one axis, not shape {bins.shape}")
    side = "left" if right else "right"
    falls = evaluate(_falls, bins[:-1], bins[1:])
    if not is_run_time(falls) and not falls:
        return searchsorted(bins, x, side)
    text = "bins must rise or fall monotonically: sort them first"
    refuse_if(falls & evaluate(_falls, bins[1:], bins[:-1]), ValueError, text)
    places = searchsorted(where(falls, bins[::-1], bins), x, side)
    return where(falls, bins.size - places, places)
