"""Correlation and convolution with an array of weights."""

import functools
import operator
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.graph import primitives
from arena.layout import DType, Shape
from arena.ndimage.arguments import fill_value, filter_mode, filtered_axes, placed
from arena.ndimage.boundaries import over_windows, windows
from arena.ndimage.footprints import Window
from arena.ndimage.running import as_dtype, output_dtype, run, truncated, working_dtype
from arena.numpy.operands import as_arrays
from arena.runtime.dispatch import evaluate

MOST_WEIGHTS = 27  # that are written out one by one; each takes several of a kernel's operations
NEGLIGIBLE = float(np.finfo(np.float64).eps)  # SciPy skips weights up to this, so a NaN under one is not seen


def _term(value: Any, weight: Any) -> Any:
    return np.where(weight == 0, 0, value * weight)


def _total(values: Any, weights: Any, skips_zeros: bool, axes: Shape) -> Any:
    terms = _term(values, weights) if skips_zeros else values * weights
    return primitives.reduce(terms, np.add, axes).astype(terms.dtype)


def weighted_sum(x: Any, weights: Any, window: Window, mode: str, cval: Any, skips_zeros: bool) -> Any:
    """One reduction, which takes no more memory than a padded copy, however many weights there are."""
    values = windows(window.padded(x, mode, cval), window.sides)
    spread = over_windows(weights.reshape(window.sides))
    return evaluate(_total, values, spread, static=(skips_zeros, window.axes))


def _correlate(x: Any, dtype: DType, weights: Any, window: Window, flips: bool, mode: str, cval: Any) -> Any:
    work = working_dtype(x.dtype, dtype)
    x, weights = as_dtype(x, work), weights.reshape(-1)
    weights = weights[::-1] if flips else xp.conj(weights) if weights.dtype.kind == "c" else weights
    weights = as_dtype(weights, np.result_type(work, np.complex64) if weights.dtype.kind == "c" else work)
    weights = xp.where(abs(weights) > NEGLIGIBLE, weights, 0)
    if window.count > MOST_WEIGHTS:
        return truncated(weighted_sum(x, weights, window, mode, cval, True), dtype)
    pairs = zip(window.neighbours(x, mode, cval), weights, strict=True)
    return truncated(functools.reduce(operator.add, (evaluate(_term, *pair) for pair in pairs)), dtype)


def _with_weights(
    x: Any, weights: Any, output: Any, dtype: DType, mode: Any, cval: Any, origin: Any, axes: Any, flips: bool
) -> Any:
    window = Window(*placed(weights.shape, origin, filtered_axes(axes, x.ndim), x.ndim, "weights"))
    options = window.reversed() if flips else window, flips, filter_mode(mode), fill_value(cval, x)
    return run(_correlate, output, x.shape, dtype, x, weights, *options)


def _default_dtype(x: Any, weights: Any) -> DType:
    return np.dtype(np.promote_types(x.dtype, np.complex64) if weights.dtype.kind == "c" else x.dtype)


def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """The sum of each element's neighbours, times the conjugates of `weights`.

    >>> print(ndimage.correlate([0, 0, 1, 0, 0], [1, 2, 3]))
    [0 3 2 1 0]
    """
    x, weights = as_arrays(input, weights)
    dtype = output_dtype(output, _default_dtype(x, weights))
    return _with_weights(x, weights, output, dtype, mode, cval, origin, axes, False)


def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """The sum of each element's neighbours, times the mirror image of `weights`.

    >>> print(ndimage.convolve([0, 0, 1, 0, 0], [1, 2, 3]))
    [0 1 2 3 0]
    """
    x, weights = as_arrays(input, weights)
    dtype = output_dtype(output, _default_dtype(x, weights))
    return _with_weights(x, weights, output, dtype, mode, cval, origin, axes, True)
