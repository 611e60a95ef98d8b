"""One call of a compiled function."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.arrays.arena import Arena, default_allocator
from arena.backends import shutdown
from arena.compiled import building
from arena.compiled.arguments import ALIGNMENT, Arguments, filled
from arena.compiled.operands import Operands
from arena.compiled.reports import exhaustion
from arena.compiled.traces import Trace
from arena.compiled.variants import Variants
from arena.errors import ArenaExhausted
from arena.layout import Layout
from arena.runtime import scope
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.call import Call, NewArray, Request
from arena.runtime.dispatch import current_stream

_new, _stream, _open_scopes = object.__new__, current_stream.get, scope.open_scopes.get


class Ready(NamedTuple):
    """A trace, with one call's numbers and arrays."""

    trace: Trace
    values: Sequence[Any]
    operands: Operands


class Callee(NamedTuple):
    """A function with its traces, and what it is bound to."""

    name: str
    function: Callable[..., Any]
    variants: Variants
    owner: Hashable = None  # the key of the object whose method it is
    arena: Arena | None = None
    stream: Any = None

    def allocator(self, arrays: Sequence[Any]) -> Allocator:
        if self.arena is None and arrays and isinstance(arrays[0], Buffer):
            return arrays[0]._live_allocator
        return default_allocator(self.arena, *arrays)

    def open(self, allocator: Allocator) -> Call:
        return Call(allocator, _stream() if self.stream is None else self.stream, self.name)

    def ready(self, call: Call, arguments: Arguments, arrays: Sequence[Any], *, warn: bool = True) -> Ready:
        """With `arrays` in place of those of the arguments. It traces the function if it must."""
        operands = Operands(call, arrays)
        positions = tuple(operands.positions)

        def make() -> Trace:
            return self.variants.trace(self.function, arguments, positions, call.allocator, warn=warn)

        key = call.allocator.backend_name, self.owner, arguments.key, *positions
        trace, values, extras = self.variants.find(key, arguments.numbers, make)
        operands.join(trace, extras)
        return Ready(trace, values, operands)


def gives_numpy(arrays: Sequence[Any]) -> bool:
    return bool(arrays) and not isinstance(arrays[0], Buffer) and not on_device(*arrays)


def call(callee: Callee, arguments: Arguments) -> Any:
    result = _quickly(callee, arguments)
    if result is not NotImplemented:
        return result
    with callee.open(callee.allocator(arguments.arrays)) as opened:
        ready = callee.ready(opened, arguments, arguments.arrays)
        return filled(ready.trace.template, run(opened, ready, gives_numpy(arguments.arrays)), ready.values)


def _quickly(callee: Callee, arguments: Arguments) -> Any:
    """The result of a call that has been made before on an arena's own arrays, or else NotImplemented.

    As for an eager operation, the pool's lock stands for pins.
    """
    _, _, variants, owner, arena, stream = callee
    arrays = arguments.arrays
    allocator = getattr(arrays[0] if arena is None and arrays else arena, "_allocator", None)
    if type(allocator) is not Allocator or not allocator.plain or shutdown.exiting:
        return NotImplemented
    if stream is not None or _stream() is not None:
        return NotImplemented
    # The key is that of arrays that lie apart. Overlap matters only to a function that writes.
    key, tickets, blocks = [allocator.backend_name, owner, arguments.key], [], []
    for region, array in enumerate(arrays):
        if not isinstance(array, Buffer) or array._allocator is not allocator:
            return NotImplemented
        ticket, offset = array._lease.ticket, array._offset % ALIGNMENT
        key.append((array._layout, region, offset))
        blocks.append(ticket.block.address + array._offset - offset)
        tickets.append(ticket)
    if (found := variants.find(tuple(key), arguments.numbers)) is None:
        return NotImplemented
    trace, values, extras = found
    built = allocator.programs.peek(trace.serial) or allocator.plans.peek(trace.serial)
    if built is None or not built.quick:
        return NotImplemented
    if any(trace.starts):
        blocks = [base + start for base, start in zip(blocks, trace.starts, strict=True)]
    for array in extras:
        if not isinstance(array, Buffer) or array._allocator is not allocator:
            return NotImplemented
        tickets.append(array._lease.ticket)
        blocks.append(tickets[-1].block.address)
    if trace.written and len(set(tickets)) < len(tickets):
        return NotImplemented
    pool, results, area = allocator.pool, [], None
    with pool.lock:
        for ticket in tickets:
            details = ticket.details
            if ticket.ended or (
                details is not None and (details.fences or details.streams or details.consumers)
            ):
                return NotImplemented
        for bucket in built.results:
            if (lease := pool.take_cached(bucket)) is None:
                return NotImplemented
            array = _new(allocator.array_type)
            array._allocator, array._lease, array._layout, array._offset = allocator, lease, bucket.layout, 0
            results.append(array)
            blocks.append(lease.ticket.block.address)
        if built.scratch is not None and (area := pool.take_cached(built.scratch)) is None:
            return NotImplemented
        blocks.append(0 if area is None else area.ticket.block.address)
        built.executable.run(None, blocks, values)
        if _open_scopes():
            for array in results:
                scope.adopt(allocator, array._lease)
    return filled(trace.template, results, values)


def borrow(call: Call, built: building.Built, requests: Sequence[Request | None]) -> list[Any]:
    """All that a run needs, in one request. The scratch comes last, and is None if there is none."""
    requests = [*requests, None if built.scratch is None else built.scratch.layout]
    try:
        return call.scratch(*requests)
    except ArenaExhausted as error:
        layouts = [each.layout if isinstance(each, NewArray) else each for each in requests]
        needed = sum(call.allocator.bucket(each).size for each in layouts if isinstance(each, Layout))
        raise ArenaExhausted(exhaustion(call, built.executable.schedule, needed, error)) from None


def run(call: Call, ready: Ready, to_numpy: bool = False) -> list[Any]:
    """The results, as arena arrays or as NumPy's."""
    trace, values, operands = ready
    built, uploads = building.built(trace, call.allocator), operands.uploads()
    outputs: list[Any] = [
        np.empty(each.shape, each.dtype) if to_numpy else NewArray(each) for each in trace.results
    ]
    requests = [
        call.backend.borrow_host(output) or layout if to_numpy else output
        for output, layout in zip(outputs, trace.results, strict=True)
    ]
    spans = borrow(call, built, [*uploads, *requests])
    rooms, rest = spans[: len(uploads)], spans[len(uploads) :]
    blocks = [*operands.upload(rooms), *(span.address if span else 0 for span in rest)]
    built.executable.run(call.stream, blocks, values)
    operands.download(blocks)
    if not to_numpy:
        return [output.array for output in outputs]
    for output, request, span in zip(outputs, requests, rest, strict=False):
        if span is not request:
            call.store(output, span)
    return [output if output.ndim else output[()] for output in outputs]
