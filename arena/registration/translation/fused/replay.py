"""Queueing a solver's steps: one by one, or as a graph once the same ones keep coming."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arena.cache import BoundedCache
from arena.registration.translation.fused.steps import Launch

if TYPE_CHECKING:
    from arena.backends.cuda.launch import Kernels, Launcher
    from arena.backends.cuda.replay import Graph, Node

# A graph costs as much to build as several plain runs, which a single measurement should not pay.
RUNS_BEFORE_GRAPH = 3
MOST_GRAPHS = 32


@dataclass
class _Sequence:
    runs: int = 0
    # With the nodes whose first argument is the address of the frames, and their other arguments.
    graph: tuple[Graph, list[tuple[Node, Any]]] | None = None


class Replayer:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._sequences = BoundedCache(MOST_GRAPHS)

    def load(self, steps: Iterable[Launch]) -> None:
        """Compile their kernels side by side, where `run` would take one after another."""
        self._kernels.load([], {step.kernel.source for step in steps})

    def run(self, steps: Iterable[Launch], stream: Any) -> None:
        self._kernels.context.run(self._queue, steps, stream)

    def repeat(self, key: Hashable, steps: Iterable[Launch], frames: int, stream: Any) -> None:
        """As `run`, for steps that are the same whenever `key` is, except for the address of the frames."""
        sequence = self._sequences.get(key, _Sequence)
        if sequence.graph is None:
            sequence.runs += 1
            if sequence.runs <= RUNS_BEFORE_GRAPH:
                return self.run(steps, stream)
            sequence.graph = self._graph(steps, frames)
        graph, readers = sequence.graph
        graph.run([(node, (frames, *others)) for node, others in readers], stream)

    def _launcher(self, step: Launch) -> Launcher:
        return self._kernels.get(step.kernel.source, step.kernel.name, step.kernel.signature)

    def _queue(self, steps: Iterable[Launch], stream: Any) -> None:
        for step in steps:
            self._launcher(step)(
                step.grid, step.kernel.block, stream, *step.arguments, shared=step.kernel.shared
            )

    def _graph(self, steps: Iterable[Launch], frames: int) -> tuple[Graph, list[tuple[Node, Any]]]:
        from arena.backends.cuda.replay import Graph, Node  # planning the steps needs no PyCUDA

        nodes = {
            Node(
                self._launcher(step),
                step.grid,
                step.kernel.block,
                step.kernel.shared,
                step.arguments,
                step.branch,
            ): step
            for step in steps
        }
        readers = [(node, step.arguments[1:]) for node, step in nodes.items() if step.arguments[0] == frames]
        return Graph(self._kernels.context, list(nodes)), readers
