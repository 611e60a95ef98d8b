"""A schedule, made ready to run. Each back end adds its own kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from arena.backends import programs
from arena.backends.protocol import Backend, Plan, PlanKey, Program, Stream
from arena.graph import operations
from arena.graph.schedule import Kernel, Part, Place, Primitive, Schedule, Step
from arena.layout import Layout, Span

# Runs on a stream, given the address of each block.
Runner = Callable[[Stream, Sequence[int]], None]


class _BareTransform:
    """An FFT whose input is ready, and may be destroyed."""

    def __init__(self, plan: Plan, key: PlanKey) -> None:
        self._plan, self.work = plan, plan.work
        self._given, self._result = (key.spectrum, key.signal) if key.inverse else (key.signal, key.spectrum)

    def run(self, stream: Stream, out: int, work: int, *operands: Any) -> None:
        self._plan.run(Span(operands[0], self._given), Span(out, self._result), Span(work, self.work), stream)


class BaseExecutable(ABC):
    """Implements `protocol.Executable`."""

    schedule: Schedule
    stretch = 1

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._programs: dict[Primitive, Program] = {}
        self._plans: dict[PlanKey, Plan] = {}

    @property
    def holds_plans(self) -> bool:
        return bool(self._plans)

    def work_of(self, step: Step) -> Layout:
        if isinstance(step, Kernel):
            return self._kernel_work(step)
        if step.node.operation is operations.FFT:
            key = programs.plan_key(step.node)
            self._plans[key] = self._plans.get(key) or self._backend.make_plan(key)
            self._programs[step] = _BareTransform(self._plans[key], key)
        else:
            operands = [operand.span for operand in step.operands]
            self._programs[step] = self._backend.lower(step.node, step.out.span, operands)
        return self._programs[step].work

    def _work_place(self, step: Step) -> Place:
        return self.schedule.places[self.schedule.work[step]] if step in self.schedule.work else Place(0)

    def _runner(self, step: Primitive) -> Runner:
        def place(part: Part) -> Place:
            block, offset = self.schedule.places.get(part.storage, Place(0))  # an empty one has none
            return Place(block, offset + part.span.address)

        run, places = (
            self._programs[step].run,
            [place(step.out), self._work_place(step), *map(place, step.operands)],
        )
        return lambda stream, blocks: run(stream, *[blocks[block] + offset for block, offset in places])

    @abstractmethod
    def _kernel_work(self, kernel: Kernel) -> Layout: ...
