"""The arrays of a call, as the regions that a schedule reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.compiled.arguments import Position, positions_of, stand_in
from arena.compiled.traces import Trace
from arena.layout import Layout, Span, as_ndarray
from arena.runtime.buffer import Buffer
from arena.runtime.call import Call
from arena.runtime.output import check_writable


class Operands:
    """A `Layout` among the arrays only stands for one."""

    def __init__(self, call: Call, arrays: Sequence[Any]) -> None:
        self._call, self.arrays = call, list(arrays)
        self.sources = [self._source(each) for each in arrays]
        leases = {each._lease for each in arrays if isinstance(each, Buffer)}
        self.positions, self._bases = positions_of(self.sources, apart=len(leases) == len(arrays))

    def _source(self, array: Any) -> Any:
        if isinstance(array, Layout):
            return array
        source = self._call.source(array)
        # NumPy lets complex numbers start between two of them.
        if isinstance(source, Span) and source.dtype.kind == "c" and not source.aligned():
            return as_ndarray(source)
        return source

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
        self._members = trace.members + [[place] for place in range(given, len(self.sources))]
        self._starts = trace.starts + [0] * len(extras)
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

    def upload(self, rooms: Sequence[Span | None]) -> list[int]:
        """The address of each region's block. It means nothing for one without room that needs some."""
        blocks = []
        for room, base, start, members in zip(rooms, self._bases, self._starts, self._members, strict=True):
            address = (base or 0) + start
            if room is not None:
                whole = self.sources[members[0]] if base is None else as_ndarray(Span(address, room.layout))
                self._call.load(room, whole)
            blocks.append(address if room is None else room.address)
        return blocks

    def span(self, place: int, blocks: Sequence[int]) -> Span:
        layout, region, offset = self.positions[place]
        return Span(blocks[region] + offset - self._starts[region], layout)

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
