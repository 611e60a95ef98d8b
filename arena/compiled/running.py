"""One call of a compiled function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.compiled.arguments import Position, is_array, positions_of, stand_in
from arena.compiled.building import Built, scratch_layout
from arena.compiled.reports import exhaustion
from arena.compiled.traces import Trace
from arena.errors import ArenaExhausted
from arena.graph.schedule import Schedule
from arena.layout import Layout, Span, as_ndarray
from arena.runtime import scope
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device
from arena.runtime.call import Call, NewArray, Request
from arena.runtime.output import check_writable

_new = object.__new__


def run_quickly(
    allocator: Allocator, built: Built, tickets: list[Any], blocks: list[int], values: Any
) -> Any:
    """The results, or None if a full `Call` is needed. As for an eager operation, the pool's lock stands for pins."""
    pool = allocator.pool
    with pool.lock:
        for ticket in tickets:
            details = ticket.details
            if ticket.ended or (
                details is not None and (details.fences or details.streams or details.consumers)
            ):
                return None
        leases: list[Any] = [*map(pool.take_cached, built.results)]
        area = built.scratch and pool.take_cached(built.scratch)
        if None in leases or (area is None and built.scratch is not None):
            return None
        blocks += [lease.ticket.block.address for lease in leases]
        blocks.append(area.ticket.block.address if area else 0)
        built.executable.run(None, blocks, values)
        arrays = []
        for lease, bucket in zip(leases, built.results, strict=True):
            array = _new(allocator.array_type)
            array._allocator, array._lease, array._layout, array._offset = allocator, lease, bucket.layout, 0
            scope.adopt(allocator, lease)
            arrays.append(array)
        return arrays


class Operands:
    """The arrays of a call, as the regions that a schedule reads. A `Layout` among them only stands for one."""

    def __init__(self, call: Call, arrays: Sequence[Any]) -> None:
        self._call, self.arrays = call, list(arrays)
        self.sources = [self._source(each) for each in arrays]
        self.positions, self._bases = positions_of(self.sources)

    def _source(self, array: Any) -> Any:
        if isinstance(array, Layout):
            return array
        source = self._call.source(array)
        # NumPy lets complex numbers start between two of them.
        return as_ndarray(source) if isinstance(source, Span) and not source.aligned() else source

    def join(self, trace: Trace, extras: Sequence[Any]) -> None:
        """Add the inputs that are not arguments, and check what the function writes."""
        self._trace, given = trace, len(self.sources)
        for number, extra in enumerate(extras, len(self._bases)):
            self.arrays.append(extra.copy() if number == trace.status else extra)
            source = self._source(self.arrays[-1])
            self.sources.append(source)
            self.positions.append(
                Position(source.layout if isinstance(source, Span) else stand_in(source), number, 0)
            )
            self._bases.append(source.address if isinstance(source, Span) else None)
        self._members: list[list[int]] = [[] for _ in self._bases]
        for place, position in enumerate(self.positions):
            self._members[position.region].append(place)
        for region in trace.written:
            self._check_writable(self._members[region])
        for place in range(given, len(self.sources)) if trace.written else ():
            for other in range(given):
                self._check_apart(place, other)

    def _check_writable(self, members: list[int]) -> None:
        arrays = [self.arrays[place] for place in members if not isinstance(self.arrays[place], Layout)]
        if arrays and not any(isinstance(each, np.ndarray) and each.flags.writeable for each in arrays):
            check_writable(arrays[0], "an array that a compiled function changes")

    def _check_apart(self, *places: int) -> None:
        one, other = (self.sources[place] for place in places)
        written = any(self.positions[place].region in self._trace.written for place in places)
        if written and isinstance(one, Span) and isinstance(other, Span) and one.overlaps(other):
            raise ValueError(
                f"the argument {self.arrays[places[1]]!r} shares its memory with an array from the compiled "
                "function's enclosing scope, and one of them is changed: pass both as arguments"
            )

    def uploads(self) -> list[Layout | None]:
        """For each region, the room that it needs in the arena."""
        return [
            Layout.of(node.shape, node.dtype) if isinstance(self.sources[members[0]], np.ndarray) else None
            for node, members in zip(self._trace.graph.inputs, self._members, strict=True)
        ]

    def _start(self, region: int) -> int:
        return self._trace.starts[region] if region < len(self._trace.starts) else 0

    def upload(self, rooms: Sequence[Span | None]) -> list[int]:
        """The address of each region's block, which is 0 for one that only has a stand-in."""
        blocks = []
        for region, (room, base) in enumerate(zip(rooms, self._bases, strict=True)):
            start = (base or 0) + self._start(region)
            if room is not None:
                whole = (
                    self.sources[self._members[region][0]]
                    if base is None
                    else as_ndarray(Span(start, room.layout))
                )
                self._call.load(room, whole)
            blocks.append(start if room is None else room.address)
        return blocks

    def span(self, place: int, blocks: Sequence[int]) -> Span:
        layout, region, offset = self.positions[place]
        return Span(blocks[region] + offset - self._start(region), layout)

    def download(self, blocks: Sequence[int]) -> None:
        """Bring back what was changed in the arena, and raise what the kernels found."""
        trace = self._trace
        for region in trace.written:
            for place in self._members[region]:
                if isinstance(source := self.sources[place], np.ndarray) and source.flags.writeable:
                    self._call.store(source, self.span(place, blocks))
        if trace.status is not None and (number := int(self.arrays[self._members[trace.status][0]])):
            kind, text = trace.errors[number - 1]
            raise kind(text)


def borrow(call: Call, schedule: Schedule, requests: Sequence[Request | None]) -> list[Any]:
    """All that a run needs, in one request. The scratch comes last."""
    requests = [*requests, scratch_layout(schedule)]
    try:
        return call.scratch(*requests)
    except ArenaExhausted as error:
        layouts = [each.layout if isinstance(each, NewArray) else each for each in requests]
        needed = sum(call.allocator.bucket(each).size for each in layouts if isinstance(each, Layout))
        raise ArenaExhausted(exhaustion(call, schedule, needed, error)) from None


def run(
    call: Call, trace: Trace, built: Built, operands: Operands, values: Any, to_device: bool
) -> list[Any]:
    """The results, as arena arrays or as NumPy's."""
    uploads, executable = operands.uploads(), built.executable
    outputs: list[Any] = [
        NewArray(each) if to_device else np.empty(each.shape, each.dtype) for each in trace.results
    ]
    requests = [
        output if to_device else call.backend.borrow_host(output) or layout
        for output, layout in zip(outputs, trace.results, strict=True)
    ]
    spans = borrow(call, executable.schedule, [*uploads, *requests])
    blocks = [*operands.upload(spans[: len(uploads)]), *(span.address for span in spans[len(uploads) :])]
    executable.run(call.stream, blocks, values)
    operands.download(blocks)
    if to_device:
        return [output.array for output in outputs]
    for output, request, span in zip(outputs, requests, spans[len(uploads) :], strict=False):
        if span is not request:
            call.store(output, span)
    return [output if output.ndim else output[()] for output in outputs]


def gives_numpy(arrays: Sequence[Any]) -> bool:
    return any(map(is_array, arrays)) and not on_device(*arrays)
