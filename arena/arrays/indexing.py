"""Indexing with arrays of integers or bools, by NumPy's rules."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.graph import operations, primitives
from arena.graph.node import Node
from arena.graph.primitives import INDEX, converted
from arena.graph.tracer import Tracer, broadcast_shapes
from arena.layout import DType, Layout, Shape, numeric_array
from arena.runtime import creation
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.dispatch import evaluate
from arena.runtime.numbers import Number
from arena.runtime.recording import recorder


class Selection(NamedTuple):
    """`view[:, ..., :, *indices]`, with the indices from `axis` on. Without any, the view is all of it."""

    view: Any
    indices: Sequence[Any]
    axis: int
    distinct: bool  # whether no element can be selected twice


def select(array: Any, index: Any) -> Selection:
    if _can_walk(array, index):
        return Selection(array, [index], 0, True)
    items = [_item(array, item) for item in (index if isinstance(index, tuple) else (index,))]
    spare = array.ndim - sum(_axes_used(item) for item in items)
    if spare < 0:
        raise IndexError(f"too many indices for an array of shape {array.shape}")
    basic: list[Any] = []
    indices: dict[int, Any] = {}  # by the axis of the view
    unchecked = []
    given = made = 0  # the axes of the array and of the view so far
    for item in items:
        if not _is_array(item):
            basic.append(item)
            made += spare if item is ... else not isinstance(item, int)
            given += spare if item is ... else _axes_used(item)
            continue
        found = _from_mask(array, item, given) if item.dtype == bool else [item]
        if item.dtype != bool:
            unchecked.append((item, array.shape[given], given))
        basic += [slice(None) if item.ndim or item.dtype != bool else None] * len(found)
        indices |= dict(enumerate(found, made))
        given, made = given + _axes_used(item), made + len(found)
    view, arrays = array[tuple(basic)], [item for item in items if _is_array(item)]
    if math.prod(common_shape(list(indices.values()))):  # NumPy lets an index that selects nothing pass
        for bounds in unchecked:
            check_bounds(*bounds)
    # Integers count among the arrays here. If anything parts those, their axes come first.
    places = [place for place, item in enumerate(items) if _is_array(item) or isinstance(item, int)]
    axis = min(indices, default=0)
    if indices and places[-1] - places[0] >= len(places):
        view, axis = (
            view.transpose((*indices, *(each for each in range(view.ndim) if each not in indices))),
            0,
        )
    return Selection(view, list(indices.values()), axis, len(arrays) == 1 and arrays[0].dtype == bool)


def _can_walk(array: Any, index: Any) -> bool:
    """Whether this is one mask for the leading axes, on a back end that goes through elements in order.

    There the mask itself is the index of a gather or a scatter, which saves listing its places.
    """
    return as_mask(array, index) is not None and bool(index.ndim) and is_native(array, "ordered stores")


def common_shape(indices: Sequence[Any]) -> Shape:
    if len(indices) == 1:
        return tuple(indices[0].shape)
    try:
        return np.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        shapes = " and ".join(str(index.shape) for index in indices)
        raise IndexError(f"index arrays of shapes {shapes} cannot be broadcast together") from None


def _is_array(item: Any) -> bool:
    return isinstance(item, Buffer | np.ndarray)


def _axes_used(item: Any) -> int:
    if _is_array(item) and item.dtype == bool:
        return int(item.ndim)
    return item is not None and item is not ...


def _item(array: Any, item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if on_device(item) or type(item) is Number:
        item = host_or_device(array, item)
    else:
        empty = isinstance(item, list | tuple) and not np.size(item)
        item = np.asarray(item, INDEX if empty else None)
    if item.dtype.kind not in "biu":
        raise IndexError(
            f"indices are integers, slices, None, ... or arrays of integers or bools, not {item.dtype}"
        )
    stays = item.ndim or item.dtype == bool or (isinstance(item, Buffer) and recorder() is not None)
    return item if stays else operator.index(item)


def _from_mask(array: Any, mask: Any, axis: int) -> list[Any]:
    sides = array.shape[axis : axis + mask.ndim]
    if mask.shape != sides:
        raise IndexError(
            f"a mask of shape {mask.shape} does not match the axes of shape {sides} that it indexes"
        )
    if not mask.ndim:
        return [np.zeros(int(bool(mask)), INDEX)]
    return list(np.nonzero(mask)) if isinstance(mask, np.ndarray) else unravelled(flatnonzero(mask), sides)


def _reach(index: Any, axes: Shape) -> Any:
    """The least length that the indices fit, less 1."""
    return primitives.reduce(
        index if index.dtype.kind == "u" else np.maximum(index, ~index), np.maximum, axes
    )


def outside(values: Any, least: int, most: int) -> Any:
    return (values < least) | (values > most)


def check_bounds(index: Any, side: int, axis: int) -> None:
    """For an index on the device, this waits for it."""
    if not index.size:
        return
    if isinstance(index, np.ndarray):
        reach = max(int(index.max()), ~int(index.min()))
    elif recorder() is not None:
        text = f"an index is out of bounds for axis {axis} with size {side}"
        if not side:
            raise IndexError(text)
        recorder().require(outside, [index], (-side, side - 1), IndexError, text)
        return
    else:
        # As unsigned numbers, indices that are not negative need only their maximum, and most are not.
        axes = tuple(range(index.ndim))
        reach = int(evaluate(_reach, index.view(f"u{index.itemsize}"), static=(axes,)))
        if reach >= side and index.dtype.kind == "i":
            reach = int(evaluate(_reach, index, static=(axes,)))
    if reach >= side:
        culprit = reach if int(index.max()) == reach else ~reach
        raise IndexError(f"index {culprit} is out of bounds for axis {axis} with size {side}")


def _coordinate(flat: Any, stride: Any, side: Any) -> Any:
    return flat // stride % side


def unravelled(flat: Any, shape: Shape) -> list[Any]:
    """The coordinates of places in C order."""
    if len(shape) == 1:
        return [flat]
    return [
        evaluate(_coordinate, flat, math.prod(shape[axis + 1 :]), side) for axis, side in enumerate(shape)
    ]


def iota(array: Buffer, length: int) -> Any:
    """`arange(length)` in the arena of `array`."""
    return evaluate(primitives.iota, static=(length,), allocator=array._live_allocator)


def is_native(array: Buffer, operation: str) -> bool:
    return operation in array._live_allocator.open_backend().natives


def _count(mask: Any) -> Any:
    return primitives.reduce(mask.astype(INDEX), np.add, tuple(range(mask.ndim)))


def _ordinal(place: Any, dtype: DType) -> Any:
    return (place + 1).astype(dtype)


def flatnonzero(mask: Any) -> Any:
    """The places of the true elements of an array of bools. This waits for the device, to learn how many."""
    mask = mask.ravel(copy=None if mask.flags.c_contiguous else True)
    count = int(evaluate(_count, mask))
    if is_native(mask, "nonzero"):
        return evaluate(primitives.nonzero, mask, static=(count,))
    dtype = np.dtype(np.int32 if mask.size < 2**31 else np.int64)
    so_far = evaluate(primitives.scan, mask, static=(np.add, 0, dtype))
    return evaluate(
        primitives.search, so_far, evaluate(_ordinal, iota(mask, count), static=(dtype,)), static=(False,)
    )


def _masked_shape(array: Any, mask: Any) -> Shape:
    count = np.count_nonzero(mask) if isinstance(mask, np.ndarray) else evaluate(_count, mask)
    return int(count), *array.shape[mask.ndim :]


def _gather_masked(source: Any, mask: Any, shape: Shape) -> Any:
    return Tracer(Node(operations.GATHER, (source.node, mask.node), shape, source.dtype, (0,)))


def _scatter_masked(values: Any, mask: Any, shape: Shape, whole: Shape) -> Any:
    if values.ndim > len(whole) or broadcast_shapes(values.shape, whole) != whole:
        raise ValueError(f"cannot put values of shape {values.shape} into a selection of shape {whole}")
    return Tracer(Node(operations.SCATTER, (values.node, mask.node), shape, values.dtype, (0, whole, None)))


def gather(source: Any, indices: Sequence[Any], axis: int = 0) -> Any:
    """`source[:, ..., :, *indices]`, for indices that are known to be in range."""
    if indices[0].dtype == bool:
        return evaluate(_gather_masked, source, *indices, static=(_masked_shape(source, *indices),))
    return evaluate(primitives.gather, source, *indices, static=(axis,))


def scatter(selection: Selection, values: Any, fold: np.ufunc | None = None) -> None:
    """Assign `values`, of the view's dtype, or fold them in. Of repeated assignments the last holds."""
    view, indices, axis, distinct = selection
    masked, shape = indices[0].dtype == bool, common_shape(indices)
    whole = (*view.shape[:axis], *shape, *view.shape[axis + len(indices) :])
    whole = _masked_shape(view, *indices) if masked else whole
    while values.ndim > len(whole) and len(values) == 1:
        values = values[0, ...]
    if masked:
        evaluate(_scatter_masked, values, *indices, static=(view.shape, whole), out=view)
        return
    if (
        fold is None
        and not distinct
        and values.size > 1
        and math.prod(shape) > 1
        and not is_native(view, "ordered stores")
    ):
        values = _as_last_assigned(selection, shape, whole, values)
    evaluate(primitives.scatter, values, *indices, static=(axis, view.shape, fold), out=view)


def _as_last_assigned(selection: Selection, shape: Shape, whole: Shape, values: Any) -> Any:
    """The values, with those for a repeated index all replaced by the last, so that any store may win."""
    view, indices, axis, _ = selection
    allocator, count = view._allocator, math.prod(shape)
    dtype = np.dtype(np.int32 if count < 2**31 else np.int64)
    last = Selection(
        creation.empty(allocator, Layout.of(view.shape[axis : axis + len(indices)], dtype)), indices, 0, False
    )
    scatter(last, dtype.type(0))
    scatter(last, evaluate(converted, iota(view, count), static=(dtype,)).reshape(shape), np.maximum)
    spread = evaluate(
        converted, values, static=(view.dtype,), out=creation.empty(allocator, Layout.of(whole, view.dtype))
    )
    rows = spread.reshape(*whole[:axis], count, *whole[axis + len(shape) :])
    return gather(rows, [gather(last.view, indices)], axis)


def as_mask(array: Any, index: Any) -> Any:
    """`index` so that it broadcasts over `array`, if it is one mask for the leading axes; else None."""
    if _is_array(index) and index.dtype == bool and index.shape == array.shape[: index.ndim]:
        return index[(..., *(None,) * (array.ndim - index.ndim))]
    return None


def host_or_device(array: Buffer, data: Any) -> Any:
    """`data` as a NumPy array, or as an arena array on the back end of `array`."""
    if type(data) is Number:
        return recorder().asarray(data)
    if not on_device(data):
        return numeric_array(data)
    own = isinstance(data, Buffer) and data._allocator.backend is array._allocator.backend
    return data if own else creation.asarray(array._live_allocator, data)
