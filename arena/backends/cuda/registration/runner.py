"""Queueing a registrar's steps: one by one, or as a graph once the same ones keep coming."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from arena.backends.cuda.registration.steps import Launch, Transform

if TYPE_CHECKING:
    from arena.backends.cuda.backend import CudaBackend
    from arena.backends.cuda.graph import Graph
    from arena.backends.cuda.kernels import Launcher

# A graph costs as much to build as several plain runs, which a single measurement should not pay.
RUNS_BEFORE_GRAPH = 3
MOST_REMEMBERED = 32


class Runner:
    def __init__(self, backend: CudaBackend) -> None:
        self._backend = backend
        self._runs: dict[Hashable, int] = {}
        self._graphs: dict[Hashable, Graph] = {}

    def run(self, steps: Iterable[Launch | Transform], stream: Any) -> None:
        self._backend.run(self._queue, steps, stream)

    def repeat(self, key: Hashable, steps: Iterable[Launch], frames: int, stream: Any) -> None:
        """As `run`, for steps that are the same whenever `key` is, except for the address of the frames."""
        graph = self._graphs.get(key)
        if graph is None:
            runs = self._runs.get(key, 0)
            remember(self._runs, key, runs + 1)
            if runs < RUNS_BEFORE_GRAPH:
                return self.run(steps, stream)
            graph = self._graph(steps, frames)
            remember(self._graphs, key, graph)
        graph.run(frames, stream)

    def _launcher(self, step: Launch) -> Launcher:
        return self._backend.kernel(step.kernel.source, step.kernel.name, step.kernel.signature)

    def _queue(self, steps: Iterable[Launch | Transform], stream: Any) -> None:
        for step in steps:
            if isinstance(step, Launch):
                self._launcher(step)(
                    step.grid, step.kernel.block, stream, *step.arguments, shared=step.kernel.shared
                )
            else:
                step.plan.run(step.source, step.target, step.work, stream)

    def _graph(self, steps: Iterable[Launch], frames: int) -> Graph:
        from arena.backends.cuda.graph import Graph, Node  # planning the steps needs no PyCUDA

        def node(step: Launch) -> Node:
            kernel, grid, arguments, branch = step
            launch = (self._launcher(step), grid, kernel.block, kernel.shared, arguments)
            return Node(*launch, follows=arguments[0] == frames, branch=branch)

        return Graph(self._backend.context, [node(step) for step in steps])


def remember(memory: dict[Hashable, Any], key: Hashable, value: object) -> None:
    """Store a value, within a bound that needs no lock."""
    if key not in memory and len(memory) >= MOST_REMEMBERED:
        memory.clear()
    memory[key] = value
