"""From a trace to something that runs on an arena."""

from __future__ import annotations

import dataclasses
import math
import os
import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from arena.backends.protocol import Backend, Executable
from arena.cache import BoundedCache
from arena.compiled.traces import Trace
from arena.compiler.passes import OPTIONAL, Rounds, compiled
from arena.graph.schedule import Kernel, Schedule
from arena.graph.values import size
from arena.layout import Layout
from arena.memory.records import Bucket
from arena.runtime.allocator import Allocator
from arena.runtime.dispatch import MOST_QUICK_ON_THE_HOST


class Planned(NamedTuple):
    executable: Executable
    schedule: Schedule


class Built(NamedTuple):
    executable: Executable
    results: list[Bucket]
    scratch: Bucket | None
    spares: list[Layout | None]
    elements: int  # that the steps of a round go through
    quick: bool  # whether it may run under the pool's lock
    watcher: object


def _skipped_passes() -> Collection[str]:
    names = os.environ.get("ARENA_COMPILE_SKIP", "").replace(",", " ").split()
    if unknown := [name for name in names if name not in OPTIONAL]:
        raise ValueError(f"ARENA_COMPILE_SKIP takes any of {', '.join(OPTIONAL)}, not {unknown[0]!r}")
    return names


def planned(trace: Trace, backend: Backend, rounds: Rounds | None) -> Planned:
    """Nothing is compiled yet. In a loop only the carried results are made, in their order."""
    graph, executable = trace.graph, backend.executable()
    if rounds is not None:
        replaced = {graph.inputs[old] for _, old in rounds.carried}
        graph = dataclasses.replace(
            graph,
            results=[graph.results[new] for new, _ in rounds.carried],
            writes=[write for write in graph.writes if write.target not in replaced],
        )
        rounds = rounds._replace(
            carried=tuple((number, old) for number, (_, old) in enumerate(rounds.carried))
        )
    return Planned(executable, compiled(graph, backend.traits, executable.work_of, rounds, _skipped_passes()))


def scratch_of(schedule: Schedule) -> Layout | None:
    return Layout.of((schedule.scratch,), np.uint8) if schedule.scratch else None


def spares(schedule: Schedule) -> list[Layout | None]:
    """The second block of each carried result that cannot be made in place."""
    swapped = {new - len(schedule.inputs) for _, new in schedule.swaps}
    return [each.layout if number in swapped else None for number, each in enumerate(schedule.results)]


def built(trace: Trace, allocator: Allocator, rounds: Rounds | None = None) -> Built:
    """The arena keeps it, since it holds the context, for as long as the trace lives."""
    key = trace.serial if rounds is None else (trace.serial, rounds)
    found: Built | None = allocator.programs.peek(key) or allocator.plans.peek(key)
    if found is not None:
        return found
    backend = allocator.open_backend()
    shared, way = (
        trace.on_the_host if backend.name == "host" else {},
        (rounds, backend.traits, *_skipped_passes()),
    )
    executable, schedule = plan = shared.get(way) or planned(trace, backend, rounds)
    cache = allocator.plans if executable.holds_plans else allocator.programs

    def link() -> Built:
        if shared.get(way) is not plan:
            executable.link(schedule)
            shared[way] = plan
        scratch, largest = scratch_of(schedule), max(map(size, trace.graph.lines), default=0)
        shapes = (
            step.loop.shape if isinstance(step, Kernel) else step.out.span.shape for step in schedule.steps
        )
        return Built(
            executable,
            list(map(allocator.bucket, trace.results)),
            None if scratch is None else allocator.bucket(scratch),
            spares(schedule),
            elements=sum(map(math.prod, shapes)),
            quick=allocator.backend_name == "cuda" or largest <= MOST_QUICK_ON_THE_HOST,
            watcher=weakref.ref(trace, _forgetting(weakref.ref(cache), key)),
        )

    return cache.get(key, link)


def _forgetting(cache: weakref.ref[BoundedCache], key: Any) -> Any:
    def forget(_: object) -> None:
        if (live := cache()) is not None:
            live.entries.pop(key, None)

    return forget
