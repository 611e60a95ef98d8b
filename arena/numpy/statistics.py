"""Sums, extremes and moments along axes."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.graph import primitives
from arena.layout import DType, Layout
from arena.numpy.operands import as_array, as_arrays, checked_axes, contiguous, delivered, refuse_if
from arena.numpy.reductions import along, averaged, reduced, spread, sum_dtype_for
from arena.runtime import creation
from arena.runtime.dispatch import evaluate

__all__ = [
    "amax",
    "amin",
    "average",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "max",
    "mean",
    "min",
    "prod",
    "ptp",
    "std",
    "sum",
    "var",
]


def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The sum along the given axes. Floats are added in double precision, and rounded once.

    >>> print(xp.sum([[1, 2], [3, 4]], axis=0))
    [4 6]
    """
    return reduced(np.add, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The product along the given axes.

    >>> print(xp.prod([2, 3, 4]))
    24
    """
    return reduced(np.multiply, a, axis, dtype, out, keepdims, initial, where)


def min(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    """The least value along the given axes, or NaN if there is one.

    >>> print(xp.min([[1, 5], [3, 2]], axis=1))
    [1 2]
    """
    return reduced(np.minimum, a, axis, None, out, keepdims, initial, where)


def max(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    """The greatest value along the given axes, or NaN if there is one.

    >>> print(xp.max([[1, 5], [3, 2]], axis=1))
    [5 3]
    """
    return reduced(np.maximum, a, axis, None, out, keepdims, initial, where)


amin, amax = min, max


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """The greatest value less the least.

    >>> print(xp.ptp([4, 9, 2]))
    7
    """
    a = as_array(a)
    return delivered(max(a, axis, None, keepdims) - min(a, axis, None, keepdims), out)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """The arithmetic mean along the given axes.

    >>> print(xp.mean([[1, 2], [3, 4]], axis=0))
    [2. 3.]
    """
    return delivered(averaged(a, axis, dtype, bool(keepdims), where), out, "unsafe")


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """The variance along the given axes. It is computed in double precision, and then rounded to `dtype`.

    >>> print(xp.var([1, 2, 3], ddof=1))
    1.0
    """
    result = spread(a, axis, dtype, ddof, bool(keepdims), where, mean, correction, root=False)
    return delivered(result, out, "unsafe")


def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """The standard deviation along the given axes, which is the root of `var`.

    >>> print(xp.std([1, 5]))
    2.0
    """
    return delivered(spread(a, axis, dtype, ddof, bool(keepdims), where, mean, correction, root=True), out)


def _weighted_sum(x: Any, weights: Any, axes: tuple[int, ...], keepdims: bool, dtype: DType) -> Any:
    return primitives.reduce(x.astype(dtype) * weights.astype(dtype), np.add, axes, keepdims)


def _ratio(total: Any, scale: Any, dtype: DType) -> Any:
    return (total / scale).astype(dtype)


def _spread_over(value: Any, model: Any) -> Any:
    return np.where(False, model, value.astype(model.dtype))


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The weighted mean, and with `returned` the sum of the weights. With weights it waits for the device.

    >>> print(xp.average([1, 5], weights=[3, 1]))
    2.0
    """
    if weights is None:
        a = as_array(a)
        result = mean(a, checked_axes(axis, a.ndim), keepdims=keepdims)
        scale = a.size / result.size
    else:
        a, weights = as_arrays(a, weights)
        axes = checked_axes(axis, a.ndim)
        if weights.shape != a.shape:
            if axis is None:
                raise TypeError(f"weights of shape {weights.shape} for shape {a.shape} need an axis=")
            if weights.shape != tuple(a.shape[each] for each in axes):
                raise ValueError(f"weights of shape {weights.shape} do not match axes {axes} of {a.shape}")
            sides = [side if each in axes else 1 for each, side in enumerate(a.shape)]
            weights = weights.transpose(np.argsort(axes)).reshape(sides)
        dtype = np.result_type(a.dtype, weights.dtype, *([np.float64] if a.dtype.kind in "biu" else []))
        scale = sum(weights, axes, np.result_type(dtype, np.float64), keepdims=keepdims)
        text = "the weights add up to zero, so they cannot be normalised"
        refuse_if(~reduced(np.multiply, scale, None, bool, None, False), ZeroDivisionError, text)
        total = evaluate(_weighted_sum, a, weights, static=(tuple(sorted(axes)), bool(keepdims), dtype))
        result = evaluate(_ratio, total, scale, static=(dtype,))
    return (result, evaluate(_spread_over, scale, result)) if returned else result


def _running(fold: np.ufunc, a: Any, axis: Any, dtype: Any, out: Any, include_initial: bool = False) -> Any:
    array = contiguous(as_array(a))
    if axis is None or not array.ndim:
        array = array.ravel()
    axis = 0 if axis is None else normalize_axis_index(operator.index(axis), array.ndim)
    result = evaluate(primitives.scan, array, static=(fold, axis, sum_dtype_for(array, dtype, out)))
    if include_initial:
        sides = [side + (each == axis) for each, side in enumerate(result.shape)]
        longer = creation.empty(result._allocator, Layout.of(sides, result.dtype))
        along(longer, axis, 0).fill(result.dtype.type(fold.identity))
        along(longer, axis, slice(1, None))[...] = result
        result = longer
    return delivered(result, out, "unsafe")


def _needing_axis(x: Any, axis: Any) -> Any:
    x = as_array(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} has more than one axis: pass axis=")
    return x


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """The running sum along an axis, or of the flattened array. Floats are added in double precision.

    >>> print(xp.cumsum([[1, 2], [3, 4]]))
    [ 1  3  6 10]
    """
    return _running(np.add, a, axis, dtype, out)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """The running product along an axis, or of the flattened array.

    >>> print(xp.cumprod([1, 2, 3]))
    [1 2 6]
    """
    return _running(np.multiply, a, axis, dtype, out)


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Any:
    """The running sum along an axis, which may start with 0.

    >>> print(xp.cumulative_sum([1, 2, 3], include_initial=True))
    [0 1 3 6]
    """
    return _running(np.add, _needing_axis(x, axis), axis, dtype, out, include_initial)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Any:
    """The running product along an axis, which may start with 1.

    >>> print(xp.cumulative_prod([2, 3], include_initial=True))
    [1 2 6]
    """
    return _running(np.multiply, _needing_axis(x, axis), axis, dtype, out, include_initial)
