"""What the chapters that reduce along axes share. Private."""

import functools
import math
import operator
import warnings
from typing import Any

import numpy as np

from arena.graph import primitives
from arena.graph.dtypes import real_dtype, sum_dtype
from arena.layout import DType, Shape, checked_dtype
from arena.numpy.operands import as_array, as_arrays, checked_axes, delivered, is_run_time
from arena.runtime.buffer import on_device
from arena.runtime.dispatch import evaluate
from arena.runtime.numbers import derived


def static_axis(axis: Any) -> Any:
    """`axis` as part of a key. Its range is checked once, when the function is traced."""
    if axis is None or type(axis) is int:
        return axis
    return tuple(map(operator.index, axis)) if isinstance(axis, tuple | list) else operator.index(axis)


def folded_axes(axis: Any, ndim: int) -> Shape:
    """In order. As in NumPy, a 0-d array may be reduced along axis 0 or -1."""
    return () if not ndim and axis in (0, -1) else tuple(sorted(checked_axes(axis, ndim)))


@functools.lru_cache(maxsize=1024)
def _length(shape: Shape, axis: Any) -> int:
    return math.prod(shape[each] for each in folded_axes(axis, len(shape)))


def target_dtype(array: Any, dtype: Any) -> DType:
    """`dtype`, checked, with NumPy's warning if it drops the imaginary part."""
    checked = checked_dtype(dtype)
    if array.dtype.kind == "c" and checked.kind in "iuf":
        message = f"dtype={checked} discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=4)
    return checked


def sum_dtype_for(array: Any, dtype: Any, out: Any) -> DType:
    """The dtype of a sum or product, which a wider `out` widens."""
    if dtype is not None:
        return target_dtype(array, dtype)
    wanted = getattr(out, "dtype", None)
    if not isinstance(wanted, np.dtype) or wanted.kind not in "fc":
        return sum_dtype(array.dtype)
    return np.result_type(sum_dtype(array.dtype), wanted)


def _with_mask(a: Any, where: Any) -> list[Any]:
    if isinstance(where, bool | np.bool_):
        return [as_array(a), bool(where)]
    array, mask = as_arrays(a, where)
    if mask.dtype != bool:
        raise TypeError(f"where= takes bools, not {mask.dtype}: compare it with 0 first")
    if np.broadcast_shapes(array.shape, mask.shape) != array.shape:
        raise ValueError(f"where= has shape {mask.shape}, which does not broadcast to shape {array.shape}")
    return [array, mask]


def _plain(x: Any, fold: np.ufunc, axis: Any, keepdims: bool, dtype: Any) -> Any:
    if dtype is None:
        dtype = x.dtype if fold.identity is None else sum_dtype(x.dtype)
    return primitives.reduce(x.astype(dtype), fold, folded_axes(axis, x.ndim), keepdims).astype(dtype)


def _kept(x: Any, mask: Any, skips_nan: bool) -> Any:
    return (x == x) & mask if skips_nan else mask


def _masked(
    x: Any, mask: Any, initial: Any, fold: np.ufunc, axis: Any, keepdims: bool, skips_nan: bool
) -> Any:
    axes, dtype = folded_axes(axis, x.ndim), initial.dtype
    if not all(x.shape[each] for each in axes):
        return np.where(False, _plain(x, np.add, axis, keepdims, dtype), initial)
    neutral = initial if fold.identity is None else dtype.type(fold.identity)
    values = np.where(_kept(x, mask, skips_nan), x.astype(dtype), neutral)
    return fold(primitives.reduce(values, fold, axes, keepdims), initial).astype(dtype)


def reduced(
    fold: np.ufunc,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: Any,
    initial: Any = None,
    where: Any = True,
    skips_nan: bool = False,
) -> Any:
    """`fold.reduce`, as one program."""
    array, mask = (as_array(a), True) if where is True else _with_mask(a, where)
    if fold.identity is not None and (dtype is not None or out is not None):
        dtype = sum_dtype_for(array, dtype, out)
    options = fold, static_axis(axis), bool(keepdims)
    skips_nan = skips_nan and array.dtype.kind in "fc"
    if mask is True and initial is None and not skips_nan:
        result = evaluate(_plain, array, static=(*options, dtype))
    else:
        if initial is None and (initial := fold.identity) is None:
            raise ValueError(f"where= may leave nothing to take the {fold.__name__} of: pass initial= too")
        if dtype is None:
            dtype = array.dtype if fold.identity is None else sum_dtype(array.dtype)
        initial = as_arrays(array, initial)[1] if on_device(initial) else initial
        if shape := np.shape(initial):
            raise ValueError(f"initial= is one number, not an array of shape {shape}")
        if on_device(initial) and not is_run_time(initial):
            initial = initial.get()
        initial = initial.astype(dtype) if on_device(initial) else derived(dtype.type, initial)
        result = evaluate(_masked, array, mask, initial, static=(*options, skips_nan))
    return result if out is None else delivered(result, out, "unsafe")


def _count(x: Any, mask: Any, axis: Any, keepdims: bool, skips_nan: bool) -> Any:
    kept = (x == x if skips_nan else np.logical_or(x, True)) & mask
    return _plain(kept, np.add, axis, keepdims, None)


def counted(array: Any, axis: Any, keepdims: bool, mask: Any = True, skips_nan: bool = True) -> Any:
    """How many elements along `axis` are in the mask, and are not NaN."""
    return evaluate(_count, array, mask, static=(axis, keepdims, skips_nan))


def _double(dtype: DType) -> DType:
    return np.result_type(dtype, np.float64)


def mean_dtype(dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def _quotient(total: Any, count: Any, dtype: DType, root: bool = False) -> Any:
    return (np.sqrt(total / count) if root else total / count).astype(dtype)


def _mean(x: Any, count: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
    dtype = mean_dtype(x.dtype) if dtype is None else dtype
    total = primitives.reduce(x.astype(dtype), np.add, folded_axes(axis, x.ndim), keepdims)
    return _quotient(total, count, dtype)


def averaged(a: Any, axis: Any, dtype: Any, keepdims: bool, where: Any, skips_nan: bool = False) -> Any:
    """The mean."""
    array, mask = (as_array(a), True) if where is True else _with_mask(a, where)
    axis, skips_nan = static_axis(axis), skips_nan and array.dtype.kind in "fc"
    dtype = None if dtype is None else target_dtype(array, dtype)
    if mask is True and not skips_nan:
        return evaluate(_mean, array, float(_length(array.shape, axis)), static=(axis, keepdims, dtype))
    dtype = mean_dtype(array.dtype) if dtype is None else dtype
    wide = _double(dtype) if dtype.kind in "fc" else dtype
    total = evaluate(_masked, array, mask, wide.type(0), static=(np.add, axis, keepdims, skips_nan))
    return evaluate(_quotient, total, counted(array, axis, keepdims, mask, skips_nan), static=(dtype,))


def _squared_distance(x: Any, centre: Any) -> Any:
    offset = x - centre.astype(_double(centre.dtype))
    return np.square(offset.real) + np.square(offset.imag) if offset.dtype.kind == "c" else np.square(offset)


def _variance(x: Any, centre: Any, freedom: Any, axis: Any, keepdims: bool, dtype: DType, root: bool) -> Any:
    return _quotient(_plain(_squared_distance(x, centre), np.add, axis, keepdims, None), freedom, dtype, root)


def _masked_squares(x: Any, centre: Any, mask: Any, axis: Any, keepdims: bool, skips_nan: bool) -> Any:
    squares = np.where(_kept(x, mask, skips_nan), _squared_distance(x, centre), 0.0)
    return _plain(squares, np.add, axis, keepdims, None)


def _masked_variance(total: Any, count: Any, ddof: Any, dtype: DType, root: bool, skips_nan: bool) -> Any:
    return _quotient(total, np.where(count > ddof, count - ddof, np.nan if skips_nan else 0.0), dtype, root)


def spread(
    a: Any,
    axis: Any,
    dtype: Any,
    ddof: Any,
    keepdims: bool,
    where: Any,
    mean: Any,
    correction: Any,
    *,
    root: bool,
    skips_nan: bool = False,
) -> Any:
    """The variance or its root. The mean comes first, in double precision, so a pedestal costs no digits."""
    if correction is not None and ddof != 0:
        raise ValueError("ddof= and correction= mean the same: pass only one")
    ddof = float(ddof if correction is None else correction)
    array, mask = _with_mask(a, where)
    axis, skips_nan = static_axis(axis), skips_nan and array.dtype.kind in "fc"
    dtype = real_dtype(mean_dtype(array.dtype)) if dtype is None else checked_dtype(dtype)
    if dtype.kind not in "fc":
        raise TypeError(f"a variance needs a float dtype, not {dtype}")
    if mean is None:
        centre = averaged(array, axis, _double(array.dtype), True, mask, skips_nan)
    elif np.broadcast_shapes(array.shape, (centre := as_arrays(array, mean)[1]).shape) != array.shape:
        raise ValueError(f"mean= has shape {centre.shape}, which does not broadcast to shape {array.shape}")
    if mask is True and not skips_nan:
        freedom = max(_length(array.shape, axis) - ddof, 0.0)
        return evaluate(_variance, array, centre, freedom, static=(axis, keepdims, dtype, root))
    total = evaluate(_masked_squares, array, centre, mask, static=(axis, keepdims, skips_nan))
    count = counted(array, axis, keepdims, mask, skips_nan)
    return evaluate(_masked_variance, total, count, ddof, static=(dtype, root, skips_nan))


def along(array: Any, axis: int, part: Any) -> Any:
    """The view with index `part` on that axis."""
    return array[(*(slice(None),) * axis, part, ...)]


def last_value(fold: np.ufunc, dtype: DType) -> Any:
    """The float or complex number that any other beats, for the minimum or the maximum."""
    infinity = math.inf if fold is np.minimum else -math.inf
    return dtype.type(complex(infinity, infinity) if dtype.kind == "c" else infinity)
