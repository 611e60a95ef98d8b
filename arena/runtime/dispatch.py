"""Eager operations: new arrays, elementwise maps and reductions, with NumPy's promotion and broadcasting."""

from __future__ import annotations

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from arena.backends.protocol import Formula, identity
from arena.layout import DType, Layout, Span, checked_dtype, stored_dtype
from arena.memory.waiting import take_or_raise
from arena.runtime import scope, stream_order
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.call import Call, Data, NewArray
from arena.runtime.casting import is_scalar, warn_if_complex_is_lost

B = TypeVar("B", bound=Buffer)

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def empty(allocator: Allocator, layout: Layout, stream: Any = None, label: str = "") -> Any:
    """A new array, without waiting. One with a label is the library's own, and no scope takes it."""
    bucket = allocator.bucket(layout)
    if stream is None and allocator.plain and not label and (cached := allocator.pool.take_cached(bucket)):
        scope.adopt(allocator, cached)
        return allocator.array_type._over(allocator, cached, layout, 0)
    backend = allocator.open_backend()
    token = backend.stream(stream)
    taken = take_or_raise(allocator.pool, [bucket])
    (lease,) = taken.leases
    assert lease.ticket.details is not None
    stream_order.declare(backend, lease.ticket.details, token)
    allocator.announce(lease, backend, token, label)
    if not label:
        scope.adopt(allocator, lease)
    return allocator.array_type._over(allocator, lease, layout, allocator.margin)


def asarray(allocator: Allocator, data: Any, dtype: DTypeLike | None = None, stream: Any = None) -> Any:
    """A copy of any array-like, in C order."""
    with Call(allocator, stream, "asarray") as call:
        source = call.source(data)
        kind = stored_dtype(source.dtype) if dtype is None else checked_dtype(dtype)
        warn_if_complex_is_lost(source.dtype, kind, stacklevel=4)
        array = empty(allocator, Layout.of(source.shape, kind), stream)
        try:
            call.load(call.span(array), source)
        except BaseException:
            array.release()
            raise
    return array


def is_operand(value: Any) -> bool:
    return is_scalar(value) or isinstance(value, np.ndarray | list | tuple) or on_device(value)


def apply(ufunc: np.ufunc, *operands: Any, out: Buffer | None = None) -> Any:
    """`ufunc(*operands, out=out)`, where at least one operand is an arena array."""
    first = next(operand for operand in operands if isinstance(operand, Buffer))
    with Call(first._live_allocator, None, ufunc.__name__) as call:
        values = [_operand(call, operand) for operand in operands]
        kinds = [
            type(value) if type(value) in (int, float, complex) else stored_dtype(value.dtype)
            for value in values
        ]
        *loop, dtype = ufunc.resolve_dtypes((*kinds, None))
        shape = np.broadcast_shapes(*(getattr(value, "shape", ()) for value in values))
        values = [_in_loop(ufunc, value, kind) for value, kind in zip(values, loop, strict=True)]
        if out is None:
            result = NewArray(Layout.of(shape, dtype))
            _run(call, ufunc, result, values)
            return result.array
        if shape != out.shape:
            raise ValueError(f"a result of shape {shape} does not fit in place in shape {out.shape}")
        if not np.can_cast(dtype, out.dtype, "same_kind"):
            raise TypeError(
                f"{ufunc.__name__} gives {dtype}, which {out.dtype} cannot hold: do not work in place"
            )
        _run(call, ufunc, call.span(out), values)
        return out


def _operand(call: Call, operand: Any) -> Any:
    if type(operand) in (int, float, complex):
        return operand
    source = call.source(operand)
    if not source.ndim and not on_device(operand):
        return np.asarray(operand, stored_dtype(source.dtype))[()]
    return source


def _in_loop(ufunc: np.ufunc, value: Any, dtype: DType) -> Any:
    if type(value) not in (int, float, complex):
        return value
    try:
        return dtype.type(value)
    except OverflowError:
        if ufunc not in COMPARISONS:
            raise
        return np.float64(np.inf if value > 0 else -np.inf)  # beyond every element


def _run(call: Call, formula: Formula, target: Span | NewArray, values: list[Any]) -> None:
    """Map over `values`, after copying those that lie on the host or that `target` would overwrite."""
    copied = [
        isinstance(value, np.ndarray) or (isinstance(value, Span) and _clashes(target, value))
        for value in values
    ]
    layouts = [
        Layout.of(v.shape, stored_dtype(v.dtype)) if c else None for v, c in zip(values, copied, strict=True)
    ]
    out, *copies = call.scratch(target, *layouts)
    for place, copy in enumerate(copies):
        if copy is not None:
            call.load(copy, values[place])
            values[place] = copy
    call.map(formula, out, *values)


def _clashes(target: Span | NewArray, source: Span) -> bool:
    return isinstance(target, Span) and target.overlaps(source) and not target.coincides(source)


def assign(call: Call, target: Span, source: Data) -> None:
    """Copy an operand that may overlap `target`."""
    if isinstance(source, Span) and _clashes(target, source):
        _run(call, identity, target, [source])
    else:
        call.load(target, source)


def transform(array: B, formula: Formula, dtype: DType, stream: Any = None) -> B:
    """A new array of `formula(array)`."""
    with Call(array._live_allocator, stream, "copy") as call:
        result = NewArray(Layout.of(array.shape, dtype))
        _run(call, formula, result, [call.span(array)])
        return cast(B, result.array)


def fold(array: B, ufunc: np.ufunc, formula: Formula, dtype: DType, stream: Any) -> B:
    """A 0-d array of `ufunc.reduce(formula(array))` over all elements."""
    with Call(array._live_allocator, stream, f"{ufunc.__name__}.reduce") as call:
        if not array.size and ufunc is not np.add:
            raise ValueError(f"an empty array, of shape {array.shape}, has no {ufunc.__name__}")
        source = call.span(array)
        result = NewArray(Layout.of((), dtype))
        out, work = call.scratch(result, call.backend.reduce_work)
        call.reduce(ufunc, formula, out, source, work=work)
        return cast(B, result.array)
