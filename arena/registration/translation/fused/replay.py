"""Queueing a solver's steps: one by one, or as a graph once the same ones keep coming."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arena.cache import BoundedCache
from arena.registration.translation.fused.steps import Launch, Transform

if TYPE_CHECKING:
    from arena.backends.cuda.launch import Kernels, Launcher
    from arena.backends.cuda.replay import Graph

# A graph costs as much to build as several plain runs, which a single measurement should not pay.
RUNS_BEFORE_GRAPH = 3
MOST_GRAPHS = 32


@dataclass
class _Sequence:
    runs: int = 0
    graph: Graph | None = None


class Replayer:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._sequences = BoundedCache(MOST_GRAPHS)

    def run(self, steps: Iterable[Launch | Transform], stream: Any) -> None:
        self._kernels.context.run(self._queue, steps, stream)

    def repeat(self, key: Hashable, steps: Iterable[Launch], frames: int, stream: Any) -> None:
        """As `run`, for steps that are the same whenever `key` is, except for the address of the frames."""
        sequence = self._sequences.get(key, _Sequence)
        if sequence.graph is None:
            sequence.runs += 1
            if sequence.runs <= RUNS_BEFORE_GRAPH:
                return self.run(steps, stream)
            sequence.graph = self._graph(steps, frames)
        sequence.graph.run(frames, stream)

    def _launcher(self, step: Launch) -> Launcher:
        return self._kernels.get(step.kernel.source, step.kernel.name, step.kernel.signature)

    def _queue(self, steps: Iterable[Launch | Transform], stream: Any) -> None:
        for step in steps:
            if isinstance(step, Launch):
                self._launcher(step)(
                    step.grid, step.kernel.block, stream, *step.arguments, shared=step.kernel.shared
                )
            else:
                step.plan.run(step.source, step.target, step.work, stream)

    def _graph(self, steps: Iterable[Launch], frames: int) -> Graph:
        from arena.backends.cuda.replay import Graph, Node  # planning the steps needs no PyCUDA

        def node(step: Launch) -> Node:
            kernel, grid, arguments, branch = step
            launch = (self._launcher(step), grid, kernel.block, kernel.shared, arguments)
            return Node(*launch, follows=arguments[0] == frames, branch=branch)

        return Graph(self._kernels.context, [node(step) for step in steps])
