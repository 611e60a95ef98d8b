"""A schedule on NumPy: each kernel runs on strips, so that its temporaries stay in the cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arena.backends.executable import BaseExecutable
from arena.backends.host.bodies import WIDEST_ITEM, Body, Frame, length_of
from arena.backends.host.elementwise import STRIP, THREAD_SHARE, strip_length
from arena.backends.host.fft import transformed_lines
from arena.backends.host.folds import Tile, cuts, fold_tiles, run_tiles
from arena.backends.protocol import NO_WORK
from arena.backends.workers import thread_count
from arena.graph.node import Node
from arena.graph.schedule import Kernel, Lines, Loop, Place, Schedule, Step, Storage, Traits
from arena.layout import Layout, Shape

# Longer than an eager strip: threads hand the GIL over for each NumPy call, and here there are many.
FUSED_STRIP = 2 * STRIP
# A strip holds whole lines, and several of them if they are to be transformed quickly.
LONGEST_LINE = FUSED_STRIP // 8
WIDER_FOR_COLUMNS = 8  # since NumPy's loops are slow over the short rows of a narrow tile
TRANSFORM_WEIGHT = 16  # in elementwise operations

TRAITS = Traits(
    recomputes=False,
    needs_hermitian=False,
    transforms=lambda *kinds: len(kinds) == 1 and kinds[0].length <= LONGEST_LINE,
    pads=True,
)


def _around(lines: Lines, shape: Shape) -> tuple[Shape, Shape]:
    """The sides before and after the lines, as `shape` has them if it can."""
    splits = ((shape[:axis], shape[axis + 1 :]) for axis in range(len(shape)))
    fitting = (each for each in splits if tuple(map(math.prod, each)) == (lines.outer, lines.inner))
    return next(fitting, ((lines.outer,), (lines.inner,)))


class _Loops:
    """Loops with a transform between each two, which all run on one tile before the next is begun."""

    def __init__(self, kernel: Kernel, loops: Sequence[Loop], places: Mapping[Storage, Place]) -> None:
        self._transforms, shapes = kernel.transforms[: len(loops) - 1], [loop.shape for loop in loops]
        self.axes, self._folds = kernel.axes, kernel.folds
        if self._transforms:
            lines = self._transforms[0].attributes[0]
            outer, inner = _around(lines, shapes[0])
            shapes = [(*outer, math.prod(each) // (lines.outer * lines.inner), *inner) for each in shapes]
            self._along, self.axes = len(outer), tuple(range(len(shapes[0])))
        self.shape, self._bodies, self._folded = max(shapes), [], None
        uncut = math.prod(self.shape) <= FUSED_STRIP
        for number, (loop, shape) in enumerate(zip(loops, shapes, strict=True)):
            takers = [*(self._folds if loop is kernel.folded else ()), *self._transforms[number : number + 1]]
            kept = [node.inputs[0] for node in takers]
            self._bodies.append(Body(loop, shape, kernel.nodes[loop], kept, places, uncut))
            self._folded = self._bodies[-1] if loop is kernel.folded else self._folded
        nodes = [node for loop in loops for node in kernel.nodes[loop]]
        operations = len(nodes) + TRANSFORM_WEIGHT * len(self._transforms)
        # The elements of one eager operation that would take about as long.
        self.weight = math.prod(self.shape) * max(operations // 4, 1)
        self.cuts = self._cut(len(loops) == 1 and sum(bool(node.inputs) for node in nodes) <= 1)

    def _cut(self, without_temporaries: bool) -> list[list[slice]]:
        live = max(body.live_bytes for body in self._bodies) + WIDEST_ITEM * bool(self._transforms)
        size = math.prod(self.shape)
        most = strip_length(size, live, THREAD_SHARE if without_temporaries else FUSED_STRIP)
        if self._transforms and self._along < len(self.shape) - 1:
            most = max(most, min(WIDER_FOR_COLUMNS * FUSED_STRIP, size // thread_count()))
        ranks = list(range(len(self.shape), 0, -1))
        if self._transforms:
            ranks[self._along], most = 0, max(most, self.shape[self._along])
        return cuts(self.shape, ranks, most)

    def map(self, frame: Frame, totals: Mapping[Node, Any]) -> None:
        def run(tile: Tile) -> None:
            self(frame, tile, {fold: whole.reshape(self.shape)[*tile, ...] for fold, whole in totals.items()})

        run_tiles(self.weight, run, itertools.product(*self.cuts))

    def __call__(self, frame: Frame, tile: Tile, given: dict[Node, Any]) -> list[Any]:
        """Returns the tile's part of each fold."""
        parts = []
        for body, transform in itertools.zip_longest(self._bodies, self._transforms):
            if values := body(frame, tile, given):
                shape = tuple([len(range(side)[part]) for side, part in zip(body.shape, tile, strict=True)])
                values = [
                    each if np.shape(each) == shape else np.broadcast_to(each, shape) for each in values
                ]
            if body is self._folded:
                parts = [
                    fold.attributes[0].reduce(value, self.axes, fold.dtype, keepdims=True)
                    for fold, value in zip(self._folds, values, strict=False)
                ]
            if transform is not None:
                given[transform] = transformed_lines(values.pop(), self._along, *transform.attributes)
        return parts


class _Kernel:
    def __init__(self, kernel: Kernel, places: Mapping[Storage, Place]) -> None:
        self._folds, self._places = kernel.folds, places
        self._loops, self._finish = _Loops(kernel, kernel.loops, places), None
        stores = kernel.finish.stores if kernel.finish else ()
        # Totals that are only stored go straight to their places.
        self._homes = {store.value: store.storage for store in stores}
        if kernel.finish and (len(self._homes) < len(stores) or self._homes.keys() != set(self._folds)):
            self._homes, self._finish = {}, _Loops(kernel, [kernel.finish], places)

    def __call__(self, frame: Frame) -> None:
        totals: dict[Node, Any] = {}
        if self._folds:
            totals = self._totals(frame)
        else:
            self._loops.map(frame, totals)
        if self._finish is not None:
            self._finish.map(frame, totals)

    def _totals(self, frame: Frame) -> dict[Node, Any]:
        loops, homes = self._loops, self._homes
        kept = tuple([1 if axis in loops.axes else side for axis, side in enumerate(loops.shape)])
        totals = {
            fold: frame.flat(self._places[homes[fold]], homes[fold], fold.dtype).reshape(kept)
            if homes
            else np.empty(kept, fold.dtype)
            for fold in self._folds
        }

        def joined(earlier: list[Any], later: list[Any]) -> list[Any]:
            return [fold.attributes[0](*pair) for fold, *pair in zip(totals, earlier, later, strict=True)]

        def store(tile: Tile, parts: list[Any]) -> None:
            for whole, part in zip(totals.values(), parts, strict=True):
                whole[(*tile, ...)] = part

        fold_tiles(loops.weight, loops.cuts, loops.axes, lambda tile: loops(frame, tile, {}), joined, store)
        return totals


class HostExecutable(BaseExecutable):
    def _kernel_work(self, kernel: Kernel) -> Layout:
        return NO_WORK

    def launches(self, step: Step) -> int:
        return 1

    def source(self, step: Step) -> str:
        return ""

    def link(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._sizes: dict[int, int] = {}
        for storage, (block, offset) in schedule.places.items():
            end = offset + length_of(storage, WIDEST_ITEM) * WIDEST_ITEM
            self._sizes[block] = max(self._sizes.get(block, 0), end)
        self._setup, self._steps = (
            [self._linked(step) for step in part] for part in (schedule.setup, schedule.steps)
        )

    def _linked(self, step: Step) -> Any:
        if isinstance(step, Kernel):
            return _Kernel(step, self.schedule.places)
        run = self._runner(step)
        return lambda frame: run(None, frame.blocks)

    def set_up(self, stream: None, blocks: Sequence[int], numbers: Sequence[Any]) -> None:
        frame = Frame(blocks, self._sizes, numbers)
        for step in self._setup:
            step(frame)

    def run(self, stream: None, blocks: Sequence[int], numbers: Sequence[Any], rounds: int = 1) -> None:
        for _ in range(rounds):
            frame = Frame(blocks, self._sizes, numbers)
            for step in self._steps:
                step(frame)
            blocks = self.schedule.swapped(blocks)
