"""Indexing as functions."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.arrays.array import Array
from arena.arrays.assignment import assign_at
from arena.arrays.indexing import (
    check_bounds,
    common_shape,
    flatnonzero,
    gather,
    host_or_device,
    iota,
    unravelled,
)
from arena.arrays.views import view
from arena.graph import primitives
from arena.graph.dtypes import WEAK
from arena.graph.primitives import INDEX, converted
from arena.layout import DType, Layout, Shape, Span, checked_shape
from arena.numpy.operands import as_array, as_arrays, delivered, device_arrays, is_run_time, refuse_if
from arena.runtime.casting import warn_if_complex_is_lost
from arena.runtime.dispatch import evaluate

__all__ = [
    "copyto",
    "diagonal",
    "ix_",
    "put_along_axis",
    "ravel_multi_index",
    "s_",
    "take",
    "take_along_axis",
    "unravel_index",
]

s_ = np.s_


def _integers(index: Any) -> Any:
    """An empty list counts as integers, and so do bools."""
    if index.dtype.kind in "iu":
        return index
    if index.dtype.kind != "b" and index.size:
        raise TypeError(f"indices are integers, not {index.dtype}: convert them with astype() first")
    return index.astype(INDEX)


def _check_mode(mode: Any) -> None:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode is 'raise', 'wrap' or 'clip', not {mode!r}")


def _in_range(index: Any, side: Any, mode: str) -> Any:
    index = index.astype(INDEX)
    return index % side if mode == "wrap" else np.clip(index, 0, side - 1) if mode == "clip" else index


def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Any:
    """The elements at these places along an axis; only mode "raise" waits for the device, to check them.

    >>> print(xp.take(xp.asarray([5, 6, 7]), [2, 3], mode="wrap"))
    [7 5]
    """
    _check_mode(mode)
    a = as_arrays(a, indices)[0] if isinstance(indices, Array) else as_array(a)
    a = a.ravel() if axis is None or not a.ndim else a
    axis, index = normalize_axis_index(axis or 0, a.ndim), _integers(host_or_device(a, indices))
    if mode == "raise" or not a.shape[axis]:
        check_bounds(index, a.shape[axis], axis)
    else:
        index = evaluate(_in_range, index, a.shape[axis], static=(mode,), allocator=a._live_allocator)
    return delivered(gather(a, [index if index.ndim else as_arrays(a, index)[1]], axis), out)


def _along_axis(x: Any, index: Any, axis: int) -> list[Any]:
    """An index for every axis of `x`, of which all but one count up."""
    if index.dtype.kind not in "iu":
        raise IndexError(f"indices are integers, not {index.dtype}: convert them with astype() first")
    if index.ndim != x.ndim:
        raise ValueError(f"indices of shape {index.shape} need as many axes as the array of shape {x.shape}")
    return [
        index if each == axis else iota(x, side).reshape(side, *(1,) * (x.ndim - each - 1))
        for each, side in enumerate(x.shape)
    ]


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    """From each line along an axis, the elements at that line's own indices, such as `argsort` gives.

    >>> print(xp.take_along_axis(xp.asarray([[1, 2], [3, 4]]), xp.asarray([[1], [0]]), axis=1).tolist())
    [[2], [3]]
    """
    arr, index = as_arrays(arr, indices)
    arr = arr.ravel() if axis is None else arr
    axis = normalize_axis_index(axis or 0, arr.ndim)
    every = _along_axis(arr, index, axis)
    if math.prod(common_shape(every)):
        check_bounds(index, arr.shape[axis], axis)
    return gather(arr, every)


def _target(array: Any, function: str) -> None:
    if not isinstance(array, Array):
        raise TypeError(f"{function}() writes into an arena array, not a {type(array).__name__}: use NumPy's")


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """Assign to the elements that `take_along_axis` would read.

    >>> x = xp.zeros((2, 2), dtype=int)
    >>> xp.put_along_axis(x, xp.asarray([[1], [0]]), 7, axis=1)
    >>> print(x.tolist())
    [[0, 7], [7, 0]]
    """
    _target(arr, "put_along_axis")
    index = as_arrays(arr, indices)[1]
    if axis is not None:
        assign_at(arr, tuple(_along_axis(arr, index, normalize_axis_index(axis, arr.ndim))), values)
        return
    flat = arr.ravel()
    put_along_axis(flat, index, values, 0)
    arr[...] = flat.reshape(arr.shape)  # which does nothing if that is a view


def _any_outside(index: Any, side: Any) -> Any:
    return primitives.reduce((index < 0) | (index >= side), np.maximum, tuple(range(index.ndim)))


def _check_inside(index: Any, side: int) -> None:
    if index.size and is_run_time(index):
        refuse_if(
            evaluate(_any_outside, index, side), ValueError, f"an index is out of bounds for size {side}"
        )
    elif index.size and evaluate(_any_outside, index, side):
        raise ValueError(f"indices from {index.min()} to {index.max()} are out of bounds for size {side}")


def _slowest_first(order: str) -> slice:
    if order not in ("C", "F"):
        raise ValueError(f"order is 'C' or 'F', not {order!r}")
    return slice(None, None, 1 if order == "C" else -1)


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Array, ...]:
    """The coordinates of places in the flattened array; this waits for the device, to check them.

    >>> print(*xp.unravel_index(xp.asarray(5), (2, 3)))
    1 2
    """
    index, sides, turn = _integers(as_array(indices)), checked_shape(shape), _slowest_first(order)
    if index.ndim and not sides:
        raise ValueError("a 0-d array has only one place: give one index, or a shape with axes")
    _check_inside(index, math.prod(sides))
    return tuple(unravelled(index.astype(INDEX, copy=len(sides) == 1), sides[turn])[turn])


def _next_digit(so_far: Any, index: Any, side: Any, mode: str) -> Any:
    return so_far * side + _in_range(index, side, mode)


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    """The places of coordinates in the flattened array; only mode "raise" waits for the device.

    >>> print(xp.ravel_multi_index(([0, 1], [2, 2]), (2, 3)))
    [2 5]
    """
    indices, sides = [_integers(index) for index in as_arrays(*multi_index)], checked_shape(dims)
    modes = [mode] * len(sides) if isinstance(mode, str) else mode
    if not 0 < len(sides) == len(indices) == len(modes):
        raise ValueError(f"shape {sides} needs one array of coordinates, and one mode, for each of its axes")
    if math.prod(sides) > np.iinfo(INDEX).max:
        raise ValueError(f"shape {sides} has more places than int64 can count")
    flat: Any = 0
    for index, side, each in list(zip(indices, sides, modes, strict=True))[_slowest_first(order)]:
        _check_mode(each)
        if each == "raise" or not side:
            _check_inside(index, side)
        flat = evaluate(_next_digit, flat, index, side, static=(each,))
    return flat


def ix_(*args: Any) -> tuple[Array, ...]:
    """Indices that select every combination of these rows, columns and so on.

    >>> print(xp.arange(9).reshape(3, 3)[xp.ix_([0, 2], [1, 2])].tolist())
    [[1, 2], [7, 8]]
    """
    found = []
    for axis, index in enumerate(as_arrays(*args)):
        if index.ndim != 1:
            raise ValueError(f"ix_() takes 1-D sequences, not one of shape {index.shape}")
        if index.dtype == bool:
            given = args[axis]
            on_host = next(device_arrays(given), None) is None
            index = as_arrays(index, np.flatnonzero(given))[1] if on_host else flatnonzero(index)
        elif not index.size and not hasattr(args[axis], "dtype"):
            index = index.astype(INDEX)
        found.append(index.reshape([index.size if each == axis else 1 for each in range(len(args))]))
    return tuple(found)


def _diagonal(span: Span, offset: int, axis1: int, axis2: int) -> Span:
    if span.ndim < 2:
        raise ValueError(f"a diagonal needs two axes, which shape {span.shape} does not have")
    axes: Shape = normalize_axis_index(axis1, span.ndim), normalize_axis_index(axis2, span.ndim)
    if axes[0] == axes[1]:
        raise ValueError(f"axis1 and axis2 are both {axes[0]}: a diagonal needs two different axes")
    span = span.transpose([*(axis for axis in range(span.ndim) if axis not in axes), *axes])
    span = span[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = (*span.shape[:-2], min(span.shape[-2:])), (*span.strides[:-2], sum(span.strides[-2:]))
    return Span(span.address, Layout(shape, span.dtype, strides))


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    """A view with a diagonal of two axes as its last axis; unlike NumPy's, it can be written to.

    >>> print(xp.diagonal(xp.arange(9).reshape(3, 3), 1))
    [1 5]
    """
    return view(as_array(a), _diagonal, *map(operator.index, (offset, axis1, axis2)))


def _copied_where(new: Any, mask: Any, old: Any, dtype: DType) -> Any:
    return np.where(mask, new.astype(dtype), old)


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Copy `src` into `dst`, everywhere or where a mask is true.

    >>> x = xp.arange(3)
    >>> xp.copyto(x, 9, where=x > 0)
    >>> print(x)
    [0 9 9]
    """
    _target(dst, "copyto")
    source = host_or_device(
        dst, np.asarray(src, np.result_type(dst.dtype, src)) if type(src) in WEAK else src
    )
    if not np.can_cast(source.dtype, dst.dtype, casting):
        raise TypeError(f"the rule {casting!r} does not allow a cast from {source.dtype} to {dst.dtype}")
    warn_if_complex_is_lost(source.dtype, dst.dtype)
    while source.ndim > dst.ndim and len(source) == 1:
        source = source[0, ...]
    if where is True:
        evaluate(converted, source, static=(dst.dtype,), out=dst)
    elif (mask := host_or_device(dst, where)).dtype == bool:
        evaluate(_copied_where, source, mask, dst, static=(dst.dtype,), out=dst)
    else:
        raise TypeError(f"where= is a mask of bools, not of {mask.dtype}: compare it with 0 first")
