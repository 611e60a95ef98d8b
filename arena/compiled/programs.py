"""Compiled functions as parts of one library call.

A pipeline that called them one by one would hold arrays in between, and so could not wait its turn for
memory. Here it asks once for all that its programs need, and then runs them on spans.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from arena.backends.protocol import Executable
from arena.cache import BoundedCache
from arena.compiled.arguments import ALIGNMENT, Arguments, Position
from arena.compiled.building import built
from arena.compiled.function import Compiled
from arena.compiled.traces import traced
from arena.compiler.passes import Rounds
from arena.layout import DType, Layout, Span
from arena.runtime.call import Call, Data

_TRACES = BoundedCache(256)
_ON_THE_HOST = BoundedCache(256)  # executables, which hold no context there and so serve every arena
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_TRACES.after_fork)
    os.register_at_fork(after_in_child=_ON_THE_HOST.after_fork)


class Program:
    """`function` for arrays of certain dense layouts, then floats like those given, and static keywords.

    Put `scratch` in the call's request. One that `repeats` changes its arguments and returns nothing.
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
        assert not self._trace.extras
        rounds = Rounds((), numbers=False) if repeats else None

        def build() -> Executable:
            return built(self._trace, call.allocator, rounds).executable

        key = self._trace, rounds, call.backend.traits
        self._executable = _ON_THE_HOST.get(key, build) if call.backend.name == "host" else build()
        self.results: list[Layout] = self._trace.results
        self.scratch = Layout.of((self._executable.schedule.scratch,), np.uint8)

    def run(self, scratch: Span, *operands: Any, rounds: int = 1) -> None:
        """The arguments are followed by a span for each result, which overlaps nothing."""
        self._executable.run(*self._bound(scratch, operands), rounds)

    def set_up(self, scratch: Span, *operands: Any) -> None:
        """Do the work that all rounds share. It stays in `scratch`."""
        self._executable.set_up(*self._bound(scratch, operands))

    def _bound(self, scratch: Span, operands: tuple[Any, ...]) -> tuple[Any, list[int], list[Any]]:
        spans = [each for each in (*operands, scratch) if isinstance(each, Span)]
        values, miss = self._trace.recipes.replay([each for each in operands if not isinstance(each, Span)])
        assert miss is None
        assert all(map(is_block, spans))
        return self._call.stream, [span.address for span in spans], values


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
