"""Compiled functions over the batches of a stack, inside one call."""

from __future__ import annotations

import math
from typing import Any

from arena.compiled.function import Compiled
from arena.compiled.programs import Program, is_block, shared_scratch
from arena.layout import Layout, Shape, Span
from arena.runtime.call import Call

# Enough to fill a large GPU, or the host's threads.
BATCH_PIXELS = {"cuda": 1 << 23, "host": 1 << 21}


def batch_size(backend: str, shape: Shape, most: int) -> int:
    """A power of two leaves few sizes to compile."""
    return min(1 << max(BATCH_PIXELS[backend] // math.prod(shape), 1).bit_length() - 1, most)


def in_blocks(stack: Any, start: int, count: int) -> bool:
    """Whether a program can use each batch of `count` frames from `start` on where it lies."""
    return is_block(stack[start:]) and (start + count >= len(stack) or is_block(stack[start + count :]))


class Step:
    """`function` for batches of these `sizes`, the largest first. `fixed` operands have no batch axis."""

    def __init__(
        self, call: Call, function: Compiled, sizes: Shape, *batched: Layout, fixed: Any = (), **static: Any
    ) -> None:
        self._programs: dict[int, Program] = {}
        for size in dict.fromkeys(sizes):
            operands = (Layout.of((size, *x.shape[1:]), x.dtype) for x in batched)
            self._programs[size] = Program(call, function, *operands, *fixed, **static)
        self.results = self._programs[sizes[0]].results
        self.scratch = shared_scratch(*self._programs.values())

    def run(self, size: int, scratch: Span, *operands: Span) -> list[Span]:
        """The operands end with room for each result. Gives the results, as they lie there."""
        program = self._programs[size]
        program.run(scratch, *operands)
        places = operands[-len(program.results) :]
        return [place.as_layout(layout) for place, layout in zip(places, program.results, strict=True)]
