"""Eager evaluation: a function is traced and lowered once for each kind of operands, and then only run.

Most calls take the quick path, which holds the pool's lock from checking the leases until the work is
queued, and so needs no pins. Other streams, other owners' arrays, overlap and debug mode take a full `Call`.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends import programs, shutdown
from arena.backends.protocol import Operand, Program
from arena.graph import operations
from arena.graph.dtypes import WEAK, kind_of
from arena.graph.node import Node, in_order, main_node
from arena.graph.tracer import broadcast_shapes, trace
from arena.layout import Layout, Span, stored_dtype
from arena.memory.records import Bucket
from arena.runtime import scope
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.call import Call, NewArray
from arena.runtime.casting import is_scalar
from arena.runtime.recording import NO_VALUES, recorder, refusal

# What a method's `stream=` sets, for all the steps of the function that it calls.
current_stream: ContextVar[Any] = ContextVar("arena_stream", default=None)

_SCALARS = frozenset({*WEAK, bool, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")})
_WIDEST_LOAD = 16  # bytes; a program depends on where its arrays start within one
_INT64 = np.iinfo(np.int64)
# The host computes under the lock, so only this many elements.
MOST_QUICK_ON_THE_HOST = 1 << 14

_new, _stream, _open_scopes = object.__new__, current_stream.get, scope.open_scopes.get


class _Step(NamedTuple):
    program: Program
    result: Bucket
    work: Bucket | None
    integers: tuple[tuple[int, int, int, Any], ...]  # each Python integer's place, bounds and dtype
    elementwise: bool
    quick: bool


def evaluate(
    function: Callable[..., Any],
    *operands: Any,
    static: tuple[Any, ...] = (),
    out: Any = None,
    allocator: Any = None,
) -> Any:
    """`function(*operands, *static)` as one program, in a new array or in the arena array `out`.

    `function` lasts, since it is part of a key, and is written on tracers (see `graph/primitives.py`).
    Operands are scalars or any arrays. The result comes from `allocator`, or the first arena array's.
    """
    if (recording := recorder()) is not None:
        return recording.evaluate(function, operands, static, out)
    key, values, tickets = [function, static, out is None], [], []
    for operand in operands if out is None else (*operands, out):
        if type(operand) in _SCALARS:
            key.append(type(operand))
            values.append(operand)
        elif isinstance(operand, Buffer) and operand._allocator is (
            allocator := allocator or operand._allocator
        ):
            ticket = operand._lease.ticket
            address = ticket.block.address + operand._offset
            key += operand._layout, address % _WIDEST_LOAD
            values.append(address)
            tickets.append(ticket)
        else:
            return _in_a_call(function, operands, static, out, allocator)
    whole_key = tuple(key)
    step = allocator.programs.peek(whole_key) or allocator.plans.peek(whole_key)
    if step is None or not (step.quick and allocator.plain) or _stream() is not None or shutdown.exiting:
        return _in_a_call(function, operands, static, out, allocator)
    program, result, work, integers, elementwise, _ = step
    usual = True
    for place, low, high, _ in integers:
        usual = usual and low <= values[place] <= high
    if out is not None and tickets.count(tickets[-1]) > 1:
        usual = usual and elementwise and all(_apart_or_same(out, operand) for operand in operands)
    pool, lease, area = allocator.pool, None, None
    with pool.lock:
        for ticket in tickets:
            details = ticket.details
            if ticket.ended or (
                details is not None and (details.fences or details.streams or details.consumers)
            ):
                usual = False
        if (
            usual
            and (out is not None or (lease := pool.take_cached(result)))
            and (work is None or (area := pool.take_cached(work)))
        ):
            target = values.pop() if lease is None else lease.ticket.block.address
            program.run(None, target, 0 if area is None else area.ticket.block.address, *values)
            if lease is None:
                return out
            array = _new(allocator.array_type)
            array._allocator, array._lease, array._layout, array._offset = allocator, lease, result.layout, 0
            if _open_scopes():
                scope.adopt(allocator, lease)
            return array
    del lease
    return _in_a_call(function, operands, static, out, allocator)


def _apart_or_same(out: Buffer, operand: Any) -> bool:
    if not isinstance(operand, Buffer) or operand._lease is not out._lease:
        return True
    return (operand._offset, operand._layout) == (out._offset, out._layout)


def _in_a_call(function: Any, operands: Sequence[Any], static: Any, out: Any, allocator: Any) -> Any:
    owners = [each._live_allocator for each in (*operands, out) if isinstance(each, Buffer)]
    with Call(
        allocator or owners[0], _stream(), getattr(function, "__name__", "operation").lstrip("_")
    ) as call:
        values = [_operand(call, operand) for operand in operands]
        target = None if out is None else call.span(out)
        copies = [_copy_layout(value, None) for value in values]
        step = _step_for(call, function, static, values, copies, target)
        if target is not None:  # what it would overwrite too soon is read from a copy
            copies = [_copy_layout(value, target, step.elementwise) for value in values]
            step = _step_for(call, function, static, values, copies, target)
        for place, low, high, dtype in step.integers:
            if not low <= values[place] <= high:
                raise OverflowError(
                    f"the Python integer {values[place]} does not fit in {dtype}: use a wider dtype"
                )
        result = NewArray(step.result.layout)
        target, work, *spans = call.scratch(
            result if target is None else target, step.work.layout if step.work else None, *copies
        )
        for place, copy in enumerate(spans):
            if copy is not None:
                call.load(copy, values[place])
                values[place] = copy
        arguments = [
            each.address if isinstance(each, Span) else 0 if _is_huge(each) else each for each in values
        ]
        step.program.run(call.stream, target.address, work.address if work else 0, *arguments)
        return result.array if out is None else out


def _operand(call: Call, operand: Any) -> Any:
    if type(operand) in _SCALARS:
        return operand
    source = call.source(operand)
    if not source.ndim and not on_device(operand):
        return np.asarray(operand, stored_dtype(source.dtype))[()]
    return source


def _is_huge(value: Any) -> bool:
    return type(value) is int and not _INT64.min <= value <= _INT64.max


def _copy_layout(value: Any, target: Span | None, elementwise: bool = True) -> Layout | None:
    """Scratch for an operand that the back end cannot read, or that overlaps `target`."""
    clashes = isinstance(value, Span) and target is not None and target.overlaps(value)
    if isinstance(value, np.ndarray) or (
        clashes and not (elementwise and target and target.coincides(value))
    ):
        return Layout.of(value.shape, stored_dtype(value.dtype))
    return None


def _step_for(
    call: Call,
    function: Any,
    static: Any,
    values: list[Any],
    copies: list[Layout | None],
    target: Span | None,
) -> _Step:
    key, operands = [function, static, target is None], []
    for value, copy in [*zip(values, copies, strict=True), *([] if target is None else [(target, None)])]:
        if copy is not None or isinstance(value, Span):
            operand: Any = Span(0, copy) if copy else Span(value.address % _WIDEST_LOAD, value.layout)
            key += operand.layout, operand.address
        else:
            operand = value if _is_huge(value) else kind_of(value)
            key.append(value if _is_huge(value) else type(value))
        operands.append(operand)
    allocator, whole_key = call.allocator, tuple(key)
    step: _Step | None = allocator.programs.peek(whole_key) or allocator.plans.peek(whole_key)
    if step is not None:
        return step
    out = None if target is None else operands.pop()
    root = trace(function, operands, *static)
    # A transform holds a plan, of which an arena keeps only a few.
    cache = allocator.plans if root.operation is operations.FFT else allocator.programs
    return cache.get(whole_key, lambda: _lowered(call, root, operands, out))


def _lowered(call: Call, root: Node, operands: list[Any], out: Span | None) -> _Step:
    if out is None:
        out = Span(0, Layout.of(root.shape, root.dtype))
    else:
        check_fit(root, out)
    kinds: list[Operand] = [int if isinstance(operand, int) else operand for operand in operands]
    program, allocator = programs.lower(call.backend, root, out, kinds), call.allocator
    size = max(math.prod(node.shape) for node in in_order(root))
    return _Step(
        program,
        allocator.bucket(out.layout),
        allocator.bucket(program.work) if program.work.size else None,
        _integer_bounds(root, operands),
        elementwise=main_node(root) is None,
        quick=call.backend.name == "cuda" or max(size, out.size) <= MOST_QUICK_ON_THE_HOST,
    )


def check_fit(root: Node, out: Span) -> None:
    if len(root.shape) > out.ndim or broadcast_shapes(root.shape, out.shape) != out.shape:
        raise ValueError(f"a result of shape {root.shape} does not fit in place in shape {out.shape}")
    if not np.can_cast(root.dtype, out.dtype, "same_kind"):
        raise TypeError(
            f"{root.operation.name} gives {root.dtype}, which {out.dtype} cannot hold: do not work in place"
        )
    if out.layout.repeats:
        raise ValueError(
            f"this array is broadcast (strides {out.strides}), and so is read-only: copy() it first"
        )


def _integer_bounds(root: Node, operands: list[Any]) -> tuple[tuple[int, int, int, Any], ...]:
    """NumPy refuses a Python integer that does not fit the integer dtype which it meets."""
    found = {(place, _INT64.dtype) for place, operand in enumerate(operands) if operand is int}
    for node in in_order(root):
        for source, dtype in zip(
            node.inputs, node.attributes if node.operation.elementwise else (), strict=False
        ):
            if source.operation is operations.PARAMETER and source.kind is int and dtype.kind in "iu":
                found.add((source.attributes[0], dtype))
    return tuple((place, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), dtype) for place, dtype in found)


def is_operand(value: Any) -> bool:
    return is_scalar(value) or isinstance(value, np.ndarray | list | tuple) or on_device(value)


def read(array: Buffer, stream: Any = None) -> NDArray[Any]:
    """A copy on the host."""
    if recorder() is not None:
        raise refusal(NO_VALUES)
    allocator: Allocator = array._live_allocator
    ticket, layout, stream = array._lease.ticket, array._layout, _stream() if stream is None else stream
    details, slab = ticket.details, allocator.pool.slab_of(ticket)
    if (
        stream is not None
        or slab is None
        or (details and (details.fences or details.streams or details.consumers))
    ):
        with Call(allocator, stream, "get") as call:
            return call.get(call.span(array))
    # The slab keeps the memory there. Without a pin, the copy counts only if the lease outlasts it.
    shutdown.checkpoint()
    copy = np.empty(layout.shape, layout.dtype)
    allocator.open_backend().download(copy, Span(ticket.block.address + array._offset, layout), None)
    if ticket.ended:
        raise array._stale()
    return copy
