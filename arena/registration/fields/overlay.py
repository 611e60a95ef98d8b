"""Measuring fields without the surround, overlay or stuck pixels that frames share with the reference."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from arena.registration.fields.measuring import LABEL, Run, measure
from arena.registration.fields.plan import Corrections, Plan
from arena.registration.frames import Reader, Stack
from arena.registration.search import showing
from arena.registration.still.edges import find_edges
from arena.registration.still.structure import StillStructure
from arena.registration.workspace import Workspace
from arena.runtime.call import Call
from arena.runtime.reductions import Reductions

# Of the pixels in rows so far apart, chance makes a smaller share equal in noisy floats.
ROWS_APART, LEAST_EQUAL = 5, 1e-5


def _equal(first: Any, second: Any) -> Any:
    return first == second


class Measurer:
    """For one call of the user's. Of a stack of references, the first that is searched speaks for all."""

    def __init__(self, work: Workspace, corrections: Corrections, plan: Plan) -> None:
        self._work, self._corrections, self._plan = work, corrections, plan
        self._call = functools.partial(Call, work.allocator, work.stream, LABEL)
        self._still: StillStructure | None = None
        self._searched = False

    def parts(self, references: Run, frames: Run) -> Iterator[list[NDArray[Any]]]:
        """The arrays of a `Field`, for some of the frames at a time."""
        if not self._searched and self._may_share_pixels(references, frames):
            with self._call() as call:
                reader = Reader(call, references.stack)
                edges = find_edges(call, reader, references.start, self._corrections.mask, has_holes=True)
            self._still, self._searched = None if edges is None else StillStructure(edges), True
        if self._still is None:
            yield self._measured(references, frames, self._corrections)
            return
        work, still, start = self._work, self._still, references.start
        for part in work.parts(frames.stack, frames.start, frames.start + frames.number):
            own, shown = references, showing(work, still, part)
            if not references.stack.single:
                own = Run(Stack(work.frames(references.stack, start, start + part.count)), 0, part.count)
                shown |= showing(work, still, own.stack)  # the frame may be the very image that was searched
                start += part.count
            yield self._beside(still, shown, own, Run(part, 0, part.count))

    def _may_share_pixels(self, references: Run, frames: Run) -> bool:
        """A glance at the first and last frame, which costs a GPU far less than the search for edges."""
        with self._call() as call:
            fixed, moving = Reader(call, references.stack), Reader(call, frames.stack)
            if not (fixed.direct and moving.direct):
                return True
            reductions = Reductions(call)
            reductions.use(*call.scratch(reductions.layout))
            rows: Any = fixed.data(0, fixed.count)[references.start, ::ROWS_APART]
            for index in {frames.start, frames.start + frames.number - 1}:
                others: Any = moving.data(0, moving.count)[index, ::ROWS_APART]
                reductions.sum(_equal, rows, others)
            return bool(max(reductions.read()) > LEAST_EQUAL * rows.size)

    def _beside(
        self, still: StillStructure, shown: NDArray[Any], references: Run, frames: Run
    ) -> list[NDArray[Any]]:
        if not shown.any():
            return self._measured(references, frames, self._corrections)
        mask = self._corrections.mask
        good = ~still.pixels if mask is None else mask & ~still.pixels
        found = self._measured(references, frames, self._corrections._replace(mask=good))
        # With nothing else to go by, a saturated bead at rest is the scene.
        plain = ~shown[:, None, None] | (still.soft & ~found[-1])
        if plain.any():
            unmasked = self._measured(references, frames, self._corrections)
            plain &= ~shown[:, None, None] | unmasked[-1]
            for array, other in zip(found, unmasked, strict=True):
                array[plain] = other[plain]
        return found

    def _measured(self, references: Run, frames: Run, corrections: Corrections) -> list[NDArray[Any]]:
        with self._call() as call:
            return measure(call, references, frames, [x for x in corrections if x is not None], self._plan)
