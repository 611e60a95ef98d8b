"""Changing shapes and order. What is a view in NumPy is a view here."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from arena.arrays.array import Array
from arena.arrays.indexing import gather, iota
from arena.arrays.views import view
from arena.graph import primitives, tracer
from arena.layout import Shape, Span, checked_shape
from arena.numpy.operands import as_array, as_arrays, checked_axes, contiguous, device_arrays, is_run_time
from arena.runtime.dispatch import evaluate
from arena.runtime.recording import recorder

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "moveaxis",
    "permute_dims",
    "ravel",
    "repeat",
    "reshape",
    "roll",
    "rot90",
    "squeeze",
    "swapaxes",
    "tile",
    "transpose",
]


def integers(value: Any, convert: Callable[[Any], int] = operator.index) -> Shape:
    """One integer, or a sequence or array of them, as a tuple."""
    if type(value) is int:
        return (value,)
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(convert, value)) if np.iterable(value) else (convert(value),)


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape to which arrays of these shapes broadcast.

    >>> print(xp.broadcast_shapes((3, 1), (4,)))
    (3, 4)
    """
    return tracer.broadcast_shapes(*map(checked_shape, shapes))


def broadcast_to(array: Any, shape: Any) -> Any:
    """A view of this shape, which is read-only where it repeats elements.

    >>> print(xp.broadcast_to(xp.asarray([1, 2]), (2, 2)).tolist())
    [[1, 2], [1, 2]]
    """
    return view(as_array(array), Span.broadcast_to, checked_shape(shape))


def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    """Views of the arrays that all have one shape.

    >>> print(xp.broadcast_arrays(xp.asarray([1, 2]), 7)[1])
    [7 7]
    """
    found = as_arrays(*arrays)
    shape = tracer.broadcast_shapes(*(each.shape for each in found))
    return tuple(view(each, Span.broadcast_to, shape) for each in found)


def reshape(x: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    """The same elements in another shape: a view where the strides allow one, unless `copy` says which.

    >>> print(xp.reshape(xp.arange(4), (2, -1)).tolist())
    [[0, 1], [2, 3]]
    """
    return as_array(x).reshape(shape, order=order, copy=copy)


def ravel(a: Any, order: str = "C") -> Any:
    """The elements in one contiguous row, which is a view if they lie so already.

    >>> print(xp.ravel(xp.asarray([[1, 2], [3, 4]]).T))
    [1 3 2 4]
    """
    return contiguous(as_array(a).ravel(order))


def expand_dims(a: Any, axis: Any = 0) -> Any:
    """A view with new axes of length 1 at these places.

    >>> print(xp.expand_dims(xp.arange(3), (0, 2)).shape)
    (1, 3, 1)
    """
    a, axes = as_array(a), integers(axis)
    ndim = a.ndim + len(axes)
    axes = normalize_axis_tuple(axes, ndim)
    return a[tuple(None if each in axes else slice(None) for each in range(ndim))]


def squeeze(a: Any, axis: Any = None) -> Any:
    """A view without these axes of length 1, or without any.

    >>> print(xp.squeeze(xp.zeros((1, 3, 1)), 0).shape)
    (3, 1)
    """
    a = as_array(a)
    ones = [each for each, side in enumerate(a.shape) if side == 1]
    axes = ones if axis is None else checked_axes(axis, a.ndim)
    if not set(axes) <= set(ones):
        raise ValueError(f"cannot squeeze axis {axis} of shape {a.shape}: only an axis of length 1 can go")
    return a[tuple(0 if each in axes else slice(None) for each in range(a.ndim))]


def _at_least(arrays: tuple[Any, ...], *new_axes: Shape) -> Any:
    """`new_axes` are for arrays of no axes, of one, and so on."""
    found = [expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in as_arrays(*arrays)]
    return found[0] if len(found) == 1 else tuple(found)


def atleast_1d(*arrays: Any) -> Any:
    """Each array with at least one axis.

    >>> print(xp.atleast_1d(5))
    [5]
    """
    return _at_least(arrays, (0,))


def atleast_2d(*arrays: Any) -> Any:
    """Each array with at least two axes, of which the new ones come first.

    >>> print(xp.atleast_2d(xp.arange(3)).shape)
    (1, 3)
    """
    return _at_least(arrays, (0, 1), (0,))


def atleast_3d(*arrays: Any) -> Any:
    """Each array with at least three axes, as an image with one channel.

    >>> print(xp.atleast_3d(xp.arange(3)).shape)
    (1, 3, 1)
    """
    return _at_least(arrays, (0, 1, 2), (0, 2), (2,))


def transpose(a: Any, axes: Any = None) -> Any:
    """A view with the axes in this order, or reversed.

    >>> print(xp.transpose(xp.zeros((2, 3, 4))).shape)
    (4, 3, 2)
    """
    return view(as_array(a), Span.transpose, None if axes is None else integers(axes))


def permute_dims(a: Any, axes: Any = None) -> Any:
    """The standard's name for `transpose`.

    >>> print(xp.permute_dims(xp.zeros((2, 3, 4)), (1, 0, 2)).shape)
    (3, 2, 4)
    """
    return transpose(a, axes)


def _moved(span: Span, source: Shape, destination: Shape) -> Span:
    source = normalize_axis_tuple(source, span.ndim, "source")
    destination = normalize_axis_tuple(destination, span.ndim, "destination")
    if len(source) != len(destination):
        raise ValueError(f"cannot move axes {source} to {destination}: give one destination for each")
    placed = dict(zip(destination, source, strict=True))
    others = (axis for axis in range(span.ndim) if axis not in source)
    return span.transpose([placed[axis] if axis in placed else next(others) for axis in range(span.ndim)])


def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    """A view with some axes in new places, and the others in their order.

    >>> print(xp.moveaxis(xp.zeros((2, 3, 4)), 0, -1).shape)
    (3, 4, 2)
    """
    return view(as_array(a), _moved, integers(source), integers(destination))


def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    """A view with two axes exchanged.

    >>> print(xp.swapaxes(xp.zeros((2, 3, 4)), 0, 1).shape)
    (3, 2, 4)
    """
    a = as_array(a)
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


def flip(m: Any, axis: Any = None) -> Any:
    """A view that is reversed along these axes, or along all.

    >>> print(xp.flip(xp.arange(3)))
    [2 1 0]
    """
    m = as_array(m)
    axes = checked_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


def fliplr(m: Any) -> Any:
    """A view with the columns reversed.

    >>> print(xp.fliplr(xp.asarray([[1, 2], [3, 4]])).tolist())
    [[2, 1], [4, 3]]
    """
    return flip(m, 1)


def flipud(m: Any) -> Any:
    """A view with the rows reversed.

    >>> print(xp.flipud(xp.asarray([[1, 2], [3, 4]])).tolist())
    [[3, 4], [1, 2]]
    """
    return flip(m, 0)


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    """A view that is turned `k` quarters from the first of two axes towards the second.

    >>> print(xp.rot90(xp.asarray([[1, 2], [3, 4]])).tolist())
    [[2, 4], [1, 3]]
    """
    m, k = as_array(m), operator.index(k) % 4
    axes = checked_axes(integers(axes), m.ndim)
    if len(axes) != 2:
        raise ValueError(f"a rotation is in the plane of two axes, not of {axes}")
    flipped = flip(m, ((), axes[1], axes, axes[0])[k])
    return swapaxes(flipped, *axes) if k % 2 else flipped


@functools.lru_cache(maxsize=1024)
def _shifts(shape: Shape, shifts: Shape, axes: Shape) -> Shape:
    """One for each axis, from 0 up to its length."""
    totals = [0] * len(shape)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"cannot roll axes {axes} by {shifts}: give one shift, or one for each axis")
    for shift, axis in np.broadcast(np.array(shifts, object), np.array(axes, object)):
        totals[normalize_axis_index(axis, len(shape))] += shift
    return tuple(total % (side or 1) for total, side in zip(totals, shape, strict=True))


def _rolled_places(shift: Any, side: int) -> Any:
    return (primitives.iota(side) - shift.astype(primitives.INDEX)) % side


def _gathered_roll(a: Any, shifts: list[Any], axes: Shape) -> Any:
    """For shifts that only a compiled function's calls know."""
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"cannot roll axes {axes} by {len(shifts)} shifts: give one, or one for each axis")
    for place, given in np.broadcast(np.arange(len(shifts)), np.array(axes, object)):
        axis = normalize_axis_index(given, a.ndim)
        a = (
            gather(a, [evaluate(_rolled_places, shifts[place], static=(a.shape[axis],))], axis)
            if a.size
            else a
        )
    return a if a.size and shifts and axes else a.copy()


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    """A copy shifted along these axes, or as one row, where what leaves at one end enters at the other.

    >>> print(xp.roll(xp.arange(4), 1))
    [3 0 1 2]
    """
    a = as_array(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    shifts = shift if isinstance(shift, tuple | list) else [shift]
    if any(map(is_run_time, shifts)):
        return _gathered_roll(
            a, [part for each in as_arrays(*shifts) for part in each.reshape(-1)], integers(axis)
        )
    return evaluate(primitives.roll, a, static=(_shifts(a.shape, integers(shift, int), integers(axis)),))


def _spread(x: Any, sides: Shape, counts: Shape, whole: bool) -> Any:
    """`x` as shape `sides`, with each axis repeated as a whole or element by element, in one copy."""
    if min(counts, default=0) < 0:
        raise ValueError(f"cannot repeat {min(counts)} times: each count must be 0 or more")
    given: list[int] = []
    spread: list[int] = []
    for side, count in zip(sides, counts, strict=True):
        given += (side,) if count == 1 else (1, side) if whole else (side, 1)
        spread += (side,) if count == 1 else (count, side) if whole else (side, count)
    copy = view(x.reshape(given), Span.broadcast_to, tuple(spread)).copy()
    return copy.reshape(tuple(map(math.prod, zip(sides, counts, strict=True))))


def tile(A: Any, reps: Any) -> Any:
    """Copies of the whole array side by side, so many along each axis.

    >>> print(xp.tile(xp.asarray([1, 2]), 2))
    [1 2 1 2]
    """
    x, counts = as_array(A), integers(reps)
    sides = (1,) * (len(counts) - x.ndim) + x.shape
    return _spread(x, sides, (1,) * (x.ndim - len(counts)) + counts, whole=True)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    """Each element along an axis so many times; with an array of counts this waits for the device.

    >>> print(xp.repeat(xp.asarray([1, 2]), 2), xp.repeat(xp.asarray([1, 2]), [3, 1]))
    [1 1 2 2] [1 1 1 2]
    """
    a = as_array(a) if type(repeats) is int else as_arrays(a, repeats)[0]
    a = a.ravel() if axis is None or not a.ndim else a
    axis = normalize_axis_index(axis or 0, a.ndim)
    if type(repeats) is not int:
        known = recorder() is not None and next(device_arrays(repeats), None) is None
        repeats = np.asarray(repeats) if known else as_arrays(a, repeats)[1]
        if repeats.dtype.kind not in "biu" and repeats.size:
            raise TypeError(f"repeats are integers, not {repeats.dtype}: convert them with astype() first")
        if repeats.shape not in ((), (1,)):
            return gather(a, [_repeated_places(repeats, a.shape[axis])], axis)
    counts = tuple(
        int(repeats if type(repeats) is int else repeats.item()) if each == axis else 1
        for each in range(a.ndim)
    )
    return _spread(a, a.shape, counts, whole=False)


def _repeated_places(counts: Any, side: int) -> Any:
    if counts.shape != (side,):
        raise ValueError(f"repeats has shape {counts.shape}: give one count, or {side}, one for each element")
    if not side:
        return np.zeros(0, primitives.INDEX)
    if (least := int(counts.min())) < 0:
        raise ValueError(f"cannot repeat {least} times: each count must be 0 or more")
    if isinstance(counts, np.ndarray):
        return np.repeat(np.arange(side), counts)
    ends = evaluate(primitives.scan, contiguous(counts), static=(np.add, 0, primitives.INDEX))
    return evaluate(primitives.search, ends, iota(counts, int(ends[-1])), static=(True,))
