"""The least, the greatest and the middle neighbour."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.layout import DType, Shape
from arena.ndimage.arguments import fill_value, filter_mode, filtered_axes, integers, placed, refuse_complex
from arena.ndimage.footprints import Window, folded, window_of
from arena.ndimage.running import DOUBLE, as_dtype, output_dtype, refuse_if, run, scalar, truncated
from arena.ndimage.selection import median
from arena.ndimage.separable import lines_of
from arena.numpy.operands import as_array, device_arrays
from arena.runtime.buffer import on_device
from arena.runtime.numbers import derived

_EMPTY = "the footprint has no true element"


def _holds(dtype: DType, value: float) -> bool:
    with np.errstate(all="ignore"):
        return float(np.float64(value).astype(dtype)) == value


def _beside(cval: Any, x: Any, dtype: DType, mode: str) -> Any:
    """`x`, in a dtype in which it compares with `cval` as in the doubles that SciPy uses for a box."""
    if mode != "constant" or (x.dtype == dtype and dtype.kind == "f"):
        return x
    return x if not on_device(cval) and derived(_holds, x.dtype, cval) else as_dtype(x, DOUBLE)


def _as_element(cval: Any, x: Any) -> Any:
    """For a footprint or a median, SciPy converts `cval` to the input's dtype instead."""
    return truncated(scalar(cval, DOUBLE, x), x.dtype)


def _box_extreme(x: Any, dtype: DType, fold: np.ufunc, lines: Sequence[tuple[Window, str]], cval: Any) -> Any:
    for line, mode in lines:
        x = truncated(folded(_beside(cval, x, dtype, mode), line, None, fold, mode, cval), dtype)
    return x if lines else x.astype(dtype)


def _extreme(x: Any, dtype: DType, fold: np.ufunc, window: Window, mask: Any, mode: str, cval: Any) -> Any:
    edge = _as_element(cval, x)
    if mask is not None:
        refuse_if(~mask.any(), ValueError, _EMPTY)
        if (wide := _beside(cval, x, dtype, mode)) is not x:  # to SciPy, a full footprint is a box
            x, edge = wide, xp.where(mask.all(), scalar(cval, DOUBLE, x), edge)
    return truncated(folded(x, window, mask, fold, mode, edge), dtype)


def _check_choice(size: Any, footprint: Any, stacklevel: int) -> None:
    if size is None and footprint is None:
        raise RuntimeError("the filter needs a size or a footprint")
    if size is not None and footprint is not None:
        warnings.warn("size is ignored, because there is a footprint", stacklevel=stacklevel)


def _extreme_filter(
    fold: np.ufunc,
    input: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Any:
    x = as_array(input)
    refuse_complex(x, f"{fold.__name__}_filter")
    _check_choice(size, footprint, 4)
    axes, dtype, cval = filtered_axes(axes, x.ndim), output_dtype(output, x.dtype), fill_value(cval, x)
    if footprint is not None:
        on_host = next(device_arrays(footprint), None) is None
        if on_host and np.ndim(footprint) == len(axes) and np.size(footprint) and np.all(footprint):
            size = np.shape(footprint)
        else:
            window, mask = window_of(footprint, origin, axes, x, "footprint")
            refuse_if(not window.count, ValueError, _EMPTY)
            return run(_extreme, output, x.shape, dtype, x, fold, window, mask, filter_mode(mode), cval)
    return run(
        _box_extreme, output, x.shape, dtype, x, fold, lines_of(size, origin, mode, axes, x.ndim), cval
    )


def minimum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """The least of each element's neighbours, in a box of that `size` or where `footprint` is true.

    >>> print(ndimage.minimum_filter([4, 5, 2, 7, 6], 3))
    [4 2 2 2 6]
    """
    return _extreme_filter(np.minimum, input, size, footprint, output, mode, cval, origin, axes)


def maximum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """The greatest of each element's neighbours, in a box of that `size` or where `footprint` is true.

    >>> print(ndimage.maximum_filter([4, 5, 2, 7, 6], footprint=[1, 0, 1]))
    [5 4 7 6 7]
    """
    return _extreme_filter(np.maximum, input, size, footprint, output, mode, cval, origin, axes)


def _median_filter(x: Any, dtype: DType, window: Window, mask: Any, mode: str, cval: Any) -> Any:
    if mask is not None:
        refuse_if(~mask.any(), RuntimeError, _EMPTY)
    return truncated(median(x, window, mask, mode, _as_element(cval, x)), dtype)


def _box(size: Any, origin: Any, axes: Shape, ndim: int) -> Window:
    sides = integers(size, len(axes), "size")
    if any(side < 0 for side in sides):
        raise ValueError(f"size cannot be negative, as {size} is")
    return Window(*placed(sides, origin, axes, ndim, "the box of that size"))


def median_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """The middle one of each element's neighbours, or of an even number the upper of the middle two.

    >>> print(ndimage.median_filter([1, 2, 90, 4, 5], 3))
    [1 2 4 5 5]
    """
    x = as_array(input)
    refuse_complex(x, "median_filter")
    _check_choice(size, footprint, 3)
    axes = filtered_axes(axes, x.ndim)
    if footprint is None:
        window, mask = _box(size, origin, axes, x.ndim), None
    else:
        window, mask = window_of(footprint, origin, axes, x, "footprint")
    refuse_if(not window.count, RuntimeError, _EMPTY)
    options = window, mask, filter_mode(mode), fill_value(cval, x)
    return run(_median_filter, output, x.shape, output_dtype(output, x.dtype), x, *options)
