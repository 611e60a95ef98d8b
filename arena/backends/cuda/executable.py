"""A schedule on CUDA. Generated kernels that follow each other are one graph, and a primitive ends it."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from arena.backends.cuda import replay
from arena.backends.cuda.codegen import fused, generated
from arena.backends.cuda.codegen.kernels import work_area
from arena.backends.cuda.launch import Kernels, Launcher
from arena.backends.cuda.programs import KernelProgram
from arena.backends.cuda.streams import Stream
from arena.backends.executable import BaseExecutable, Runner
from arena.backends.protocol import Backend
from arena.graph.schedule import Kernel, Place, Schedule, Step
from arena.layout import Layout

# A graph has enough rounds that launching it costs little, and too few to keep Ctrl-C waiting.
MOST_NODES, MOST_ELEMENTS = 64, 1 << 26


class _Launch(NamedTuple):
    launcher: Launcher
    launch: generated.Launch
    places: Sequence[Place]

    def arguments(self, blocks: Sequence[int], numbers: Sequence[Any]) -> list[Any]:
        addresses = [blocks[block] + offset for block, offset in self.places]
        return addresses + self.launch.scalars(numbers) if self.launch.numbers else addresses


class _Segment:
    """Kernels, each with whether it belongs to an odd round. They are patched when their arguments change."""

    def __init__(self, kernels: Kernels, launches: Sequence[tuple[_Launch, int]]) -> None:
        self._kernels, self._launches = kernels, launches
        self._graph: replay.Graph | None = None
        self._nodes: list[replay.Node] = []

    def bind(self, blocks: Sequence[Sequence[int]], numbers: Sequence[Any]) -> None:
        arguments = [each.arguments(blocks[odd], numbers) for each, odd in self._launches]
        if self._graph is not None:
            self._graph.patch(zip(self._nodes, arguments, strict=True))
        elif len(self._nodes) == 1:
            self._nodes[0].take(*arguments)
        else:
            self._nodes = [
                replay.Node(
                    each.launcher, (each.launch.blocks, 1, 1), each.launch.threads, each.launch.shared, given
                )
                for (each, _), given in zip(self._launches, arguments, strict=True)
            ]
            if len(self._nodes) > 1:
                self._graph = replay.Graph(self._kernels.context, self._nodes, self._kernels.limits.overlaps)

    def __call__(self, stream: Stream | None, blocks: Sequence[int]) -> None:
        (self._graph or self._nodes[0]).launch(stream)


class _Sequence:
    """Some rounds, as segments and primitives."""

    def __init__(
        self, kernels: Kernels, schedule: Schedule, items: Sequence[_Launch | Runner], rounds: int
    ) -> None:
        self._schedule = schedule
        self._parts: list[tuple[Runner, int]] = []
        self._bound: Any = None
        unrolled: list[Any] = [(item, number % 2) for number in range(rounds) for item in items]
        for ours, group in itertools.groupby(unrolled, lambda pair: isinstance(pair[0], _Launch)):
            pairs = list(group)
            self._parts += [(_Segment(kernels, pairs), 0)] if ours else pairs

    def run(
        self, stream: Stream | None, blocks: Sequence[int], numbers: Sequence[Any], times: int = 1
    ) -> None:
        both = blocks, self._schedule.swapped(blocks)
        # By identity, since 0.0 equals -0.0. The same objects are the usual case.
        if self._bound is None or self._bound[0] != (*blocks, *map(id, numbers)):
            self._bound = None
            for part, _ in self._parts:
                if isinstance(part, _Segment):
                    part.bind(both, numbers)
            self._bound = (*blocks, *map(id, numbers)), tuple(numbers)
        for _ in range(times):
            for part, odd in self._parts:
                part(stream, both[odd])


class CudaExecutable(BaseExecutable):
    def __init__(self, backend: Backend, kernels: Kernels) -> None:
        super().__init__(backend)
        self._kernels = kernels
        self._generated: dict[Step, fused.Generated] = {}
        self._running = threading.RLock()  # the graphs hold the arguments of one run

    def _kernel_work(self, kernel: Kernel) -> Layout:
        self._generated[kernel] = fused.generate(
            kernel, self._kernels.limits.shared_per_block, len(self._generated)
        )
        return work_area(self._generated[kernel].work)

    def launches(self, step: Step) -> int:
        if isinstance(step, Kernel):
            return len(self._generated[step].launches)
        program = self._programs[step]
        return len(program.plan.launches) if isinstance(program, KernelProgram) else 1

    def source(self, step: Step) -> str:
        launches = self._generated[step].launches if isinstance(step, Kernel) else ()
        return "\n".join(launch.source.preamble for launch in launches)

    def link(self, schedule: Schedule) -> None:
        self.schedule = schedule
        steps = [*schedule.setup, *schedule.steps]
        launches = [
            each for step in steps if isinstance(step, Kernel) for each in self._generated[step].launches
        ]
        others = [each.plan.source for each in self._programs.values() if isinstance(each, KernelProgram)]
        launchers = self._kernels.load(
            [(each.source, generated.NAME, each.signature) for each in launches], others
        )
        ready = iter(launchers)
        setup, items = (list(self._items(part, ready)) for part in (schedule.setup, schedule.steps))
        self._only = items[0] if len(items) == 1 and isinstance(items[0], _Launch) else None
        elements = sum(math.prod(step.loop.shape) for step in schedule.steps if isinstance(step, Kernel))
        most = min(MOST_NODES // max(len(items), 1), MOST_ELEMENTS // max(elements, 1))
        self.stretch = max(most // 2 * 2, 2) if all(isinstance(item, _Launch) for item in items) else 2
        self._setup, self._one, self._many = (
            _Sequence(self._kernels, schedule, *each)
            for each in ((setup, 1), (items, 1), (items, self.stretch))
        )

    def _items(self, steps: Iterable[Step], launchers: Iterator[Launcher]) -> Iterator[_Launch | Runner]:
        for step in steps:
            if not isinstance(step, Kernel):
                yield self._runner(step)
                continue
            (block, start), made = self._work_place(step), self._generated[step]
            partials = {storage: Place(block, start + offset) for storage, offset in made.partials.items()}
            for launch in made.launches:
                places = [partials.get(storage) or self.schedule.places[storage] for storage in launch.arrays]
                yield _Launch(next(launchers), launch, places)

    def set_up(self, stream: Stream | None, blocks: Sequence[int], numbers: Sequence[Any]) -> None:
        with self._running:
            self._kernels.context.run(self._setup.run, stream, blocks, numbers)

    def run(
        self, stream: Stream | None, blocks: Sequence[int], numbers: Sequence[Any], rounds: int = 1
    ) -> None:
        if rounds == 1 and (only := self._only) is not None:
            launch, arguments = only.launch, only.arguments(blocks, numbers)
            only.launcher.start(launch.blocks, 1, 1, launch.threads, 1, 1, launch.shared, stream, arguments)
            return
        with self._running:
            self._kernels.context.run(self._run, stream, blocks, numbers, rounds)

    def _run(self, stream: Stream | None, blocks: Sequence[int], numbers: Sequence[Any], rounds: int) -> None:
        if rounds >= self.stretch:
            self._many.run(stream, blocks, numbers, rounds // self.stretch)
        for _ in range(rounds % self.stretch):
            self._one.run(stream, blocks, numbers)
            blocks = self.schedule.swapped(blocks)
