"""Elementwise functions that are more than one operation."""

import functools
import math
import operator
from typing import Any

import numpy as np

from arena.arrays.array import Array
from arena.arrays.views import complex_part, view
from arena.graph import primitives
from arena.graph.dtypes import promoted
from arena.graph.primitives import converted
from arena.graph.tracer import from_parts
from arena.layout import DType, Span
from arena.numpy.operands import (
    allocator_of,
    apply,
    as_array,
    checked_axes,
    is_list_of_arrays,
    is_run_time,
    layout_of,
)
from arena.runtime.dispatch import evaluate

# fmt: off
__all__ = [
    "allclose", "angle", "around", "array_equal", "clip", "imag", "isclose", "iscomplexobj", "isneginf",
    "isposinf", "isrealobj", "nan_to_num", "real", "round", "sinc", "unwrap",
]
# fmt: on


def _strong(x: Any) -> Any:
    """A Python number as the array that NumPy would make of it."""
    return x.astype(x.dtype)


def real(val: Any) -> Any:
    """A view of the real part.

    >>> print(xp.real(xp.asarray([1 + 2j])))
    [1.]
    """
    val = as_array(val)
    return view(val, complex_part, False) if val.dtype.kind == "c" else val


def imag(val: Any) -> Any:
    """A view of the imaginary part, or for a real array read-only zeros.

    >>> print(xp.imag(xp.asarray([1 + 2j])))
    [2.]
    """
    val = as_array(val)
    if val.dtype.kind == "c":
        return view(val, complex_part, True)
    zero = evaluate(converted, False, static=(val.dtype,), allocator=val._live_allocator)
    return view(zero, Span.broadcast_to, val.shape)


def iscomplexobj(x: Any) -> bool:
    """Whether its dtype is complex, whatever its values.

    >>> print(xp.iscomplexobj(xp.asarray([1 + 0j])))
    True
    """
    return layout_of(x).dtype.kind == "c"


def isrealobj(x: Any) -> bool:
    """Whether its dtype is not complex.

    >>> print(xp.isrealobj(xp.ones(2)))
    True
    """
    return not iscomplexobj(x)


def _angle(z: Any, degrees: bool) -> Any:
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, _strong(z))
    return radians * (180 / math.pi) if degrees else radians


def angle(z: Any, deg: bool = False) -> Any:
    """The phase of each number, from -pi to pi, or in degrees.

    >>> print(xp.angle([1j, -1], deg=True).round(3))
    [ 90. 180.]
    """
    return apply(_angle, z, static=(bool(deg),))


def _sinc(x: Any) -> Any:
    turned = math.pi * _strong(x)
    return np.where(turned == 0, 1, np.sin(turned) / turned)


def sinc(x: Any) -> Any:
    """`sin(pi * x) / (pi * x)`, and 1 at 0.

    >>> print(xp.sinc([0, 0.5]).round(3))
    [1.    0.637]
    """
    return apply(_sinc, x)


def _rounded(x: Any, scale: Any, direction: int) -> Any:
    if x.dtype.kind == "c":
        return from_parts(_rounded(x.real, scale, direction), _rounded(x.imag, scale, direction))
    if x.dtype.kind == "b":
        raise TypeError("bools have no decimals to round: convert with astype() first")
    if direction < 0:
        return (np.rint(x / scale) * scale).astype(x.dtype)
    return _strong(x) if x.dtype.kind in "iu" else np.rint(x * scale) / scale


def _nearest(x: Any) -> Any:
    return _strong(x) if x.dtype.kind in "iu" else np.rint(x)


def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    """Each number rounded to `decimals` places, with halves going to the even neighbour.

    >>> print(xp.round([0.5, 1.5, 2.26]), xp.round(2.26, 1))
    [0. 2. 2.] 2.3
    """
    decimals = operator.index(decimals)
    if not decimals:
        return apply(_nearest, a, out=out)
    scale = float(f"1e{abs(decimals)}")  # infinite, as in NumPy, where a power would raise
    return apply(_rounded, a, scale, static=(1 if decimals > 0 else -1,), out=out)


around = round


def _clipped(x: Any, *bounds_and_folds: Any) -> Any:
    *bounds, folds = bounds_and_folds
    dtype = promoted(x.dtype, *(bound.node.kind for bound in bounds))
    x = x.astype(dtype)
    for bound, fold in zip(bounds, folds, strict=True):
        x = fold(x, bound)
    return x


@functools.cache
def _range(dtype: DType) -> tuple[float, float]:
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-math.inf, math.inf)


def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    """The values, limited to lie between two bounds, either of which may be None.

    >>> print(xp.clip([1, 5, 9], 2, 6), xp.clip([1, 5, 9], max=4))
    [2 5 6] [1 4 4]
    """
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("min= and max= are other names for a_min and a_max: give each bound once")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if type(low) is int or type(high) is int:  # one beyond the dtype limits nothing
        least, most = _range(layout_of(a).dtype)
        low = None if type(low) is int and low <= least else low
        high = None if type(high) is int and high >= most else high
    if low is not None and high is not None:
        return apply(_clipped, a, low, high, static=((np.maximum, np.minimum),), out=out)
    if low is not None:
        return apply(_clipped, a, low, static=((np.maximum,),), out=out)
    if high is not None:
        return apply(_clipped, a, high, static=((np.minimum,),), out=out)
    return apply(_strong, a, out=out)


def _finite(x: Any, *stand_ins: Any) -> Any:
    if x.dtype.kind == "c":
        return from_parts(_finite(x.real, *stand_ins), _finite(x.imag, *stand_ins))
    if any(each.dtype.kind == "c" for each in stand_ins):
        raise TypeError("nan=, posinf= and neginf= are real: they replace each part of a complex number")
    nan, above, below = (each.astype(x.dtype) for each in stand_ins)
    return np.where(np.isfinite(x), _strong(x), np.where(np.isnan(x), nan, np.where(x > 0, above, below)))


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """The values, with `nan` for NaN, and by default the largest finite numbers for the infinities.

    >>> print(xp.nan_to_num([xp.nan, xp.inf, 2], posinf=9))
    [0. 9. 2.]
    """
    dtype = layout_of(x).dtype
    out = None if copy or isinstance(x, list | tuple) or np.isscalar(x) else x
    if dtype.kind not in "fc":
        return apply(_strong, x, out=out)
    most = np.finfo(dtype).max
    return apply(
        _finite, x, nan, most if posinf is None else posinf, -most if neginf is None else neginf, out=out
    )


def _is_infinite(x: Any, negative: bool) -> Any:
    if x.dtype.kind == "c":
        raise TypeError(f"a {x.dtype} infinity has no sign: test real() or imag() of it")
    return np.isinf(x) & (x < 0 if negative else x > 0)


def isposinf(x: Any, out: Any = None) -> Any:
    """Where the values are plus infinity.

    >>> print(xp.isposinf([xp.inf, -xp.inf]))
    [ True False]
    """
    return apply(_is_infinite, x, static=(False,), out=out)


def isneginf(x: Any, out: Any = None) -> Any:
    """Where the values are minus infinity.

    >>> print(xp.isneginf([xp.inf, -xp.inf]))
    [False  True]
    """
    return apply(_is_infinite, x, static=(True,), out=out)


def _close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool) -> Any:
    b = b * 1.0 if b.dtype.kind not in "fc" else b
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


def _everywhere(truth: Any) -> Any:
    if 0 in truth.shape:
        return np.True_
    return primitives.reduce(truth, np.minimum, tuple(range(truth.ndim)))


def _all_close(*arguments: Any) -> Any:
    return _everywhere(_close(*arguments))


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    """Where `abs(a - b) <= atol + rtol * abs(b)`.

    >>> print(xp.isclose([1.0, 1.1], 1 + 1e-9))
    [ True False]
    """
    return apply(_close, a, b, rtol, atol, static=(bool(equal_nan),))


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    """Whether `isclose` holds everywhere, as a 0-d array.

    >>> print(xp.allclose([1.0, 1.0], 1 + 1e-9))
    True
    """
    return apply(_all_close, a, b, rtol, atol, static=(bool(equal_nan),))


def _all_equal(a: Any, b: Any, equal_nan: bool) -> Any:
    equal = _strong(a) == _strong(b)
    return _everywhere(equal | (np.isnan(a) & np.isnan(b)) if equal_nan else equal)


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Whether two arrays have the same shape and values, as a 0-d array.

    >>> print(xp.array_equal([1, 2], [1.0, 2.0]))
    True
    """
    try:
        alike = layout_of(a1).shape == layout_of(a2).shape
    except (TypeError, ValueError):
        if all(hasattr(each, "dtype") or is_list_of_arrays(each) for each in (a1, a2)):
            raise  # an array that an arena cannot hold may still be equal
        alike = False
    if not alike:
        return evaluate(_strong, False, allocator=allocator_of(None, a1, a2))
    return apply(_all_equal, a1, a2, static=(bool(equal_nan),))


def _correction(before: Any, after: Any, half: Any, period: Any, threshold: Any, ambiguous: bool) -> Any:
    jump = after - before
    wrapped = (jump + half) % period - half
    if ambiguous:  # a jump of exactly half a period keeps its sign
        wrapped = np.where((wrapped == -half) & (jump > 0), half, wrapped)
    return np.where(abs(jump) < threshold, 0, wrapped - jump)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    """The values, with whole periods added so that no step along `axis` exceeds half a period or `discont`.

    >>> print(xp.unwrap([350, 10, 30], period=360))
    [350 370 390]
    """
    p = as_array(p)
    if isinstance(period, Array) and not (is_run_time(period) and period.dtype.kind == "f"):
        period = period.get()[()]
    (axis,) = checked_axes(operator.index(axis), p.ndim)
    dtype = np.result_type(p.dtype, period.dtype if isinstance(period, Array) else period)
    whole = dtype.kind in "iu"
    earlier, later = ((*[slice(None)] * axis, part) for part in (slice(-1), slice(1, None)))
    limits = period // 2 if whole else period / 2, period, period / 2 if discont is None else discont
    corrections = evaluate(_correction, p[earlier], p[later], *limits, static=(not (whole and period % 2),))
    total = evaluate(primitives.scan, corrections, static=(np.add, axis, dtype))
    result = p.astype(dtype)
    evaluate(np.add, result[later], total, out=result[later])
    return result
