"""Compiled functions as parts of one library call.

A pipeline that called them one by one would hold arrays in between, and so could not wait its turn for
memory. Here it asks once for all that its programs need, and then runs them on spans.
"""

from __future__ import annotations

import itertools
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.cache import BoundedCache
from arena.compiled.arguments import ALIGNMENT, Arguments, Position
from arena.compiled.building import built
from arena.compiled.function import Compiled
from arena.compiled.traces import traced
from arena.compiler.passes import Rounds
from arena.layout import DType, Layout, Span
from arena.runtime.call import Call, Data

_TRACES = BoundedCache(256)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_TRACES.after_fork)


class Program:
    """`function` for arrays of certain dense layouts, then floats like those given, and static keywords.

    Put `scratch` in the call's request. One that `repeats` changes its arguments and returns nothing. NumPy
    arrays that `function` makes go to the end of `scratch` in each `run`, or in `set_up` if it repeats.
    """

    def __init__(
        self, call: Call, function: Compiled, *operands: Any, repeats: bool = False, **static: Any
    ) -> None:
        given = tuple(Layout.of(x.shape, x.dtype) if isinstance(x, Span | Layout) else x for x in operands)

        def trace() -> Any:
            positions = [Position(x, place, 0) for place, x in enumerate(given) if isinstance(x, Layout)]
            return traced(function, Arguments(given, static), positions, call.allocator)

        self._call = call
        self._trace = _TRACES.get((function, call.backend.name, given, *static.items()), trace)
        self._offsets, self._packed = _TRACES.get(self._trace, lambda: _packed(self._trace.extras))
        self._repeats = repeats
        rounds = Rounds((), numbers=False) if repeats else None
        self._executable = built(self._trace, call.allocator, rounds).executable
        self.results: list[Layout] = self._trace.results
        self._constants = -(-self._executable.schedule.scratch // ALIGNMENT) * ALIGNMENT
        self.scratch = Layout.of((self._constants + len(self._packed),), np.uint8)

    def run(self, scratch: Span, *operands: Any, rounds: int = 1) -> None:
        """The arguments are followed by a span for each result, which overlaps nothing."""
        if not self._repeats:
            self._upload(scratch)
        self._executable.run(*self._bound(scratch, operands), rounds)

    def set_up(self, scratch: Span, *operands: Any) -> None:
        """Do the work that all rounds share. It stays in `scratch`."""
        self._upload(scratch)
        self._executable.set_up(*self._bound(scratch, operands))

    def _upload(self, scratch: Span) -> None:
        if self._offsets:
            room = Span(scratch.address + self._constants, Layout.of(self._packed.shape, np.uint8))
            self._call.load(room, self._packed)

    def _bound(self, scratch: Span, operands: tuple[Any, ...]) -> tuple[Any, list[int], list[Any]]:
        spans = [each for each in (*operands, scratch) if isinstance(each, Span)]
        values, miss = self._trace.recipes.replay([each for each in operands if not isinstance(each, Span)])
        assert miss is None
        assert all(map(is_block, spans))
        constants = [scratch.address + self._constants + offset for offset in self._offsets]
        addresses, given = [span.address for span in spans], len(self._trace.members)
        return self._call.stream, [*addresses[:given], *constants, *addresses[given:]], values


def _packed(arrays: list[Any]) -> tuple[list[int], NDArray[np.uint8]]:
    """Their offsets in one block, which takes one upload."""
    parts = [np.pad(each.reshape(-1).view(np.uint8), (0, -each.nbytes % ALIGNMENT)) for each in arrays]
    starts = list(itertools.accumulate(map(len, parts), initial=0))[:-1]
    return starts, np.concatenate([np.empty(0, np.uint8), *parts])


def shared_scratch(*programs: Program) -> Layout:
    return max((program.scratch for program in programs), key=lambda layout: layout.size)


def is_block(data: Data | Any) -> bool:
    """Whether a program can use it where it lies."""
    return isinstance(data, Span) and data.contiguous and not data.address % ALIGNMENT


def staged(data: Data, dtype: DType) -> Any:
    """A request for an operand: itself if it is a block, else room to load it into."""
    return data if is_block(data) else Layout.of(data.shape, dtype)


def result_room(request: Any, layout: Layout) -> Any:
    """`Output.buffer` if that is or will be a block, else room from which to `finish`."""
    return layout if isinstance(request, Span) and not is_block(request) else request
