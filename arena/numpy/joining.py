"""Joining arrays into one, and cutting one into views."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.arrays.array import Array
from arena.graph.primitives import converted
from arena.layout import Layout, checked_dtype
from arena.numpy.manipulation import atleast_1d, atleast_2d, atleast_3d, expand_dims, integers, moveaxis
from arena.numpy.operands import as_array, as_arrays, delivered
from arena.runtime import creation
from arena.runtime.casting import warn_if_complex_is_lost
from arena.runtime.dispatch import evaluate

__all__ = [
    "append",
    "array_split",
    "column_stack",
    "concat",
    "concatenate",
    "dstack",
    "hstack",
    "split",
    "stack",
    "unstack",
    "vstack",
]


def along(axis: int, start: int | None, stop: int | None, step: int | None = None) -> tuple[slice, ...]:
    """The index of a slice of one axis."""
    return (*(slice(None),) * axis, slice(start, stop, step))


def _parts(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError(f"the arrays to join come in a list or a tuple, not in a {type(arrays).__name__}")
    if not len(arrays):
        raise ValueError("there is nothing to join: give at least one array")
    return as_arrays(*arrays)


def _join_axis(axis: Any) -> int:
    if getattr(axis, "ndim", 0):
        raise TypeError("the second argument is the axis: pass the arrays to join in one list")
    return operator.index(axis)


def concatenate(
    arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """The arrays end to end along an axis, or as one row if that is None.

    >>> print(xp.concatenate([xp.arange(2), xp.arange(3)]))
    [0 1 0 1 2]
    """
    if out is not None and dtype is not None:
        raise TypeError("out= has a dtype already: give either out= or dtype=")
    parts = _parts(arrays) if axis is not None else [part.ravel() for part in _parts(arrays)]
    first = parts[0]
    if not first.ndim:
        raise ValueError("0-d arrays have no axis to be joined along: use stack()")
    axis = normalize_axis_index(0 if axis is None else _join_axis(axis), first.ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for part in parts:
        if (part.ndim, part.shape[:axis], part.shape[axis + 1 :]) != (first.ndim, before, after):
            raise ValueError(
                f"cannot join shapes {first.shape} and {part.shape}: only axis {axis} may differ"
            )
    dtype = out.dtype if isinstance(out, Array | np.ndarray) else dtype
    dtype = np.result_type(*{part.dtype for part in parts}) if dtype is None else checked_dtype(dtype)
    for given in {part.dtype for part in parts}:
        if not np.can_cast(given, dtype, casting):
            raise TypeError(f"the rule {casting!r} does not allow a cast from {given} to {dtype}")
        warn_if_complex_is_lost(given, dtype)
    edges = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    result = creation.empty(first._live_allocator, Layout.of((*before, edges[-1], *after), dtype))
    for part, (start, stop) in zip(parts, itertools.pairwise(edges), strict=True):
        evaluate(converted, part, static=(dtype,), out=result[along(axis, start, stop)])
    return delivered(result, out)


def concat(
    arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """The standard's name for `concatenate`.

    >>> print(xp.concat([xp.arange(2), xp.arange(3)]))
    [0 1 0 1 2]
    """
    return concatenate(arrays, axis, out, dtype=dtype, casting=casting)


def stack(
    arrays: Any, /, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """Arrays of one shape, joined along a new axis.

    >>> print(xp.stack([xp.arange(2), xp.arange(2)], axis=1).tolist())
    [[0, 0], [1, 1]]
    """
    parts, axis = _parts(arrays), _join_axis(axis)
    if len(shapes := dict.fromkeys(part.shape for part in parts)) > 1:
        raise ValueError(f"cannot stack shapes {' and '.join(map(str, shapes))}: they must be equal")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)


def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """The arrays joined along their second axis, or along their only one.

    >>> print(xp.hstack([xp.arange(2), 7]))
    [0 1 7]
    """
    parts = [atleast_1d(part) for part in _parts(tup)]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """The arrays joined along their first axis, where a 1-D array is a row.

    >>> print(xp.vstack([xp.arange(2), [7, 8]]).tolist())
    [[0, 1], [7, 8]]
    """
    return concatenate([atleast_2d(part) for part in _parts(tup)], dtype=dtype, casting=casting)


def dstack(tup: Any) -> Any:
    """The arrays joined along their third axis, as the channels of an image.

    >>> print(xp.dstack([xp.zeros((4, 5))] * 3).shape)
    (4, 5, 3)
    """
    return concatenate([atleast_3d(part) for part in _parts(tup)], 2)


def column_stack(tup: Any) -> Any:
    """The arrays joined along their second axis, where a 1-D array is a column.

    >>> print(xp.column_stack([xp.arange(2), [7, 8]]).tolist())
    [[0, 7], [1, 8]]
    """
    return concatenate([atleast_2d(part).T if part.ndim < 2 else part for part in _parts(tup)], 1)


def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    """A copy with `values` at its end.

    >>> print(xp.append(xp.arange(2), 7))
    [0 1 7]
    """
    return concatenate((arr, values), axis)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each place along an axis.

    >>> print(*xp.unstack(xp.asarray([[1, 2], [3, 4]]), axis=1))
    [1 3] [2 4]
    """
    return tuple(moveaxis(x, operator.index(axis), 0))


def _split(x: Any, cuts: Any, axis: int, equally: bool) -> list[Array]:
    axis = normalize_axis_index(axis, x.ndim)
    side, edges = x.shape[axis], []
    if np.ndim(cuts):
        edges = [0, *integers(cuts), side]
    elif (count := int(cuts)) <= 0:
        error = ZeroDivisionError if equally and not count else ValueError  # as in NumPy
        raise error(f"cannot split an array into {count} parts: ask for 1 or more")
    elif equally and side % count:
        raise ValueError(f"cannot split {side} elements into {count} equal parts: use array_split()")
    else:
        edges = [side // count * place + min(place, side % count) for place in range(count + 1)]
    return [x[along(axis, start, stop)] for start, stop in itertools.pairwise(edges)]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of so many equal parts, or of the parts between these places.

    >>> print(*xp.split(xp.arange(4), 2), *xp.split(xp.arange(4), [1]))
    [0 1] [2 3] [0] [1 2 3]
    """
    return _split(as_array(ary), indices_or_sections, axis, equally=True)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """As `split`, but the first parts may be one longer than the others.

    >>> print(*xp.array_split(xp.arange(5), 2))
    [0 1 2] [3 4]
    """
    return _split(as_array(ary), indices_or_sections, axis, equally=False)
