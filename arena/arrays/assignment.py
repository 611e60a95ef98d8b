"""Storing into an array, which may lose precision and nothing else."""

from typing import Any

import numpy as np

from arena.arrays import indexing
from arena.graph.primitives import converted
from arena.layout import DType, Layout, Shape, Span, numeric_array
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.call import Call
from arena.runtime.casting import assignable_scalar, check_kind, check_range, is_scalar, may_overflow
from arena.runtime.dispatch import current_stream, evaluate
from arena.runtime.recording import recorder


def assign(target: Any, data: Any, *, broadcast: bool = True) -> None:
    if broadcast and is_scalar(data):
        evaluate(converted, assignable_scalar(data, target.dtype), static=(target.dtype,), out=target)
    elif recorder() is not None:
        source = _fitted(indexing.host_or_device(target, data), target.shape, broadcast)
        evaluate(converted, _checked(source, target.dtype), static=(target.dtype,), out=target)
    elif isinstance(data, Buffer) and data._allocator.backend is target._allocator.backend:
        source = _fitted(data, target.shape, broadcast)
        if (source._lease, source._offset, source._layout) != (target._lease, target._offset, target._layout):
            evaluate(converted, _checked(source, target.dtype), static=(target.dtype,), out=target)
        else:  # as after `a[1:] += b`
            target._span()
    else:
        _load(target, data, broadcast)


def _load(target: Any, data: Any, broadcast: bool) -> None:
    """From the host or another library, with no scratch unless the two overlap."""
    with Call(target._live_allocator, current_stream.get(), "set") as call:
        data = data if on_device(data) else numeric_array(data)
        source, span = _fitted(call.source(data), target.shape, broadcast), call.span(target)
        if span.layout.repeats:
            raise ValueError(
                f"this array is broadcast (strides {span.strides}), and so is read-only: copy() it first"
            )
        if source.size:
            check_kind(source.dtype, span.dtype)
        if source.size and may_overflow(source.dtype, span.dtype):
            values = (
                data
                if isinstance(data, np.ndarray)
                else call.get(source)
                if isinstance(source, Span)
                else source
            )
            check_range(int(values.min()), int(values.max()), span.dtype)
        if isinstance(source, Span) and span.overlaps(source) and not span.coincides(source):
            (copy,) = call.scratch(Layout.of(source.shape, source.dtype))
            call.load(copy, source)
            source = copy
        call.load(span, source)


def _fitted(source: Any, shape: Shape, broadcast: bool) -> Any:
    while broadcast and source.ndim > len(shape) and len(source) == 1:
        source = source[0, ...]
    if source.shape != shape:
        sides = zip(source.shape[::-1], shape[::-1], strict=False)
        if not (
            broadcast and source.ndim <= len(shape) and all(theirs in (1, ours) for theirs, ours in sides)
        ):
            raise ValueError(f"cannot copy shape {source.shape} into an array of shape {shape}")
    return source


def _checked(source: Any, dtype: DType) -> Any:
    if source.dtype != dtype and source.size:
        check_kind(source.dtype, dtype)
        if may_overflow(source.dtype, dtype) and isinstance(source, Buffer) and recorder() is not None:
            text = f"some values do not fit in {dtype}: use a wider dtype"
            recorder().require(
                indexing.outside, [source], (np.iinfo(dtype).min, np.iinfo(dtype).max), ValueError, text
            )
        elif may_overflow(source.dtype, dtype):
            check_range(int(source.min()), int(source.max()), dtype)
    return source


def _replaced(mask: Any, new: Any, old: Any) -> Any:
    return np.where(mask, new, old)


def assign_at(array: Any, index: Any, data: Any, fold: np.ufunc | None = None) -> None:
    """`array[index] = data` for any index, or `fold.at(array, index, data)`."""
    dtype = array.dtype
    values: Any
    if is_scalar(data):
        values = assignable_scalar(data, dtype)
    elif isinstance(values := _checked(indexing.host_or_device(array, data), dtype), np.ndarray):
        values = values.astype(dtype, copy=False)
    elif values.dtype != dtype:
        values = evaluate(converted, values, static=(dtype,))
    if fold is None and not values.ndim and (mask := indexing.as_mask(array, index)) is not None:
        evaluate(_replaced, mask, values, array, out=array)  # which need not count the mask
        return
    # In a tuple, a mask always becomes a list of places, which a fold needs.
    selection = indexing.select(array, index if fold is None or isinstance(index, tuple) else (index,))
    if selection.indices:
        indexing.scatter(selection, values, fold)
    elif fold is None:
        assign(selection.view, values)
    else:
        evaluate(fold, selection.view, values, out=selection.view)
