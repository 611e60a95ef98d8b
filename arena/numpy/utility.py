"""Truth along axes, differences and integrals."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.graph import primitives
from arena.layout import DType, Layout
from arena.numpy.operands import as_array, as_arrays, checked_axes
from arena.numpy.reductions import along, mean_dtype, reduced
from arena.runtime import creation
from arena.runtime.casting import is_scalar
from arena.runtime.dispatch import evaluate

__all__ = ["all", "any", "diff", "gradient", "trapezoid"]

_BOOL = np.dtype(bool)
_LATER, _EARLIER = slice(1, None), slice(-1)


def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    """Whether every element along the given axes is true.

    >>> print(xp.all([[1, 0], [2, 3]], axis=1))
    [False  True]
    """
    return reduced(np.multiply, a, axis, _BOOL, out, keepdims, None, where)


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    """Whether some element along the given axes is true.

    >>> print(xp.any([0, 0, 3]))
    True
    """
    return reduced(np.add, a, axis, _BOOL, out, keepdims, None, where)


def _joined(parts: list[Any], model: Any, axis: int) -> Any:
    """A concatenation in which a 0-d part fills one layer."""
    lengths = []
    for part in parts:
        length = part.shape[axis] if part.ndim == model.ndim else 1
        if part.ndim and part.shape != (*model.shape[:axis], length, *model.shape[axis + 1 :]):
            raise ValueError(f"cannot join shape {part.shape} to shape {model.shape} along axis {axis}")
        lengths.append(length)
    sides = (*model.shape[:axis], sum(lengths), *model.shape[axis + 1 :])
    dtype, start = np.result_type(*(part.dtype for part in parts)), 0
    whole = creation.empty(model._live_allocator, Layout.of(sides, dtype))
    for part, length in zip(parts, lengths, strict=True):
        along(whole, axis, slice(start, start := start + length))[...] = part
    return whole


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """The differences between neighbours along an axis, taken `n` times.

    >>> print(xp.diff([1, 4, 9], prepend=0))
    [1 3 5]
    """
    if operator.index(n) < 0:
        raise ValueError(f"n must be 0 or more, not {n}")
    if not n:
        return as_array(a)
    if prepend is None and append is None:
        parts = [a := as_array(a)]
    else:
        parts = as_arrays(a, *(each for each in (prepend, append) if each is not None))
        a = parts[0]
        parts.insert(prepend is not None, parts.pop(0))
    if not a.ndim:
        raise ValueError("diff needs an array with at least one axis, not a 0-d one")
    axis = normalize_axis_index(operator.index(axis), a.ndim)
    a = a if len(parts) == 1 else _joined(parts, a, axis)
    for _ in range(n):
        a = evaluate(
            np.not_equal if a.dtype == bool else np.subtract, along(a, axis, _LATER), along(a, axis, _EARLIER)
        )
    return a


def _inexact(x: Any) -> Any:
    return x.astype(np.float64) if x.dtype.kind in "iu" else x


def _slope(low: Any, high: Any, step: Any, steps: int, dtype: DType) -> Any:
    run = step if step.node.weak else _inexact(step)
    return ((_inexact(high) - _inexact(low)) / (run if steps == 1 else float(steps) * run)).astype(dtype)


def _parabola_slope(f0: Any, f1: Any, f2: Any, near: Any, far: Any, place: int, dtype: DType) -> Any:
    """The slope at one of three points, `near` and `far` apart, of the parabola through them."""
    near, far = (each if each.node.weak else _inexact(each) for each in (near, far))
    both = near + far
    if place == 0:
        weights = -(near + both) / (near * both), both / (near * far), -near / (far * both)
    elif place == 1:
        weights = -far / (near * both), (far - near) / (near * far), near / (far * both)
    else:
        weights = far / (near * both), -both / (near * far), (far + both) / (far * both)
    return (weights[0] * _inexact(f0) + weights[1] * _inexact(f1) + weights[2] * _inexact(f2)).astype(dtype)


def _step(low: Any, high: Any) -> Any:
    return _inexact(high) - _inexact(low)


def _derivative(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    length, dtype = f.shape[axis], mean_dtype(f.dtype)
    if length <= edge_order:
        raise ValueError(f"a gradient of edge_order {edge_order} needs {edge_order + 1} points, not {length}")
    spacing = spacing if is_scalar(spacing) else as_arrays(f, spacing)[1]
    even = is_scalar(spacing) or not spacing.ndim
    if not even:
        if spacing.shape != (length,):
            raise ValueError(f"axis {axis} takes a step or {length} coordinates, not shape {spacing.shape}")
        spacing = evaluate(_step, spacing[:-1], spacing[1:])[(..., *(None,) * (f.ndim - axis - 1))]
    result = creation.empty(f._live_allocator, Layout.of(f.shape, dtype))
    # The start, the inside and the end: where each begins, its length, and its place among its points.
    for start, count, place in (0, 1, 0), (1, length - 2, 1), (length - 1, 1, 2):
        points = 3 if place == 1 else edge_order + 1
        first = start - min(place, points - 1)
        parts = [slice(first + each, first + each + count) for each in range(points)]
        values = [along(f, axis, part) for part in parts]
        steps = [spacing if even else spacing[part] for part in parts[:-1]]
        out = along(result, axis, slice(start, start + count))
        if points == 2 or (even and place == 1):
            evaluate(_slope, values[0], values[-1], steps[0], static=(points - 1, dtype), out=out)
        else:
            evaluate(_parabola_slope, *values, *steps, static=(place, dtype), out=out)
    return result


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """The derivative along each axis, by central differences, for the given steps or coordinates.

    >>> print(xp.gradient([1, 4, 9, 16], 2))
    [1.5 2.  3.  3.5]
    """
    f = as_array(f)
    axes = checked_axes(axis, f.ndim)
    if not varargs or (len(varargs) == 1 and not np.shape(varargs[0])):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError(f"pass one step, or a spacing for each of the {len(axes)} axes, not {len(varargs)}")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order is 1 or 2, not {edge_order!r}")
    slopes = tuple(_derivative(f, *each, int(edge_order)) for each in zip(axes, varargs, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _area(low: Any, high: Any, width: Any, axis: int) -> Any:
    areas = width * (high + low) / 2.0
    return primitives.reduce(areas, np.add, (axis + areas.ndim - low.ndim,)).astype(areas.dtype)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """The integral along an axis by the trapezoid rule, at coordinates `x` or in steps of `dx`.

    >>> print(xp.trapezoid([1, 2, 3], dx=2))
    8.0
    """
    y, x = (as_array(y), None) if x is None else as_arrays(y, x)
    place = normalize_axis_index(operator.index(axis), y.ndim)
    if x is not None:
        dx = diff(x)[(..., *(None,) * (y.ndim - place - 1))] if x.ndim == 1 else diff(x, axis=axis)
    return evaluate(_area, along(y, place, _EARLIER), along(y, place, _LATER), dx, static=(place,))
