"""From a trace to something that runs on an arena."""

from __future__ import annotations

import dataclasses
import os
import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from arena.backends.protocol import Backend, Executable
from arena.cache import BoundedCache
from arena.compiled.traces import Trace
from arena.compiler.passes import OPTIONAL, Rounds, compiled
from arena.graph.schedule import Schedule
from arena.layout import Layout
from arena.memory.records import Bucket
from arena.runtime.allocator import Allocator


class Built(NamedTuple):
    executable: Executable
    results: list[Bucket]
    scratch: Bucket | None
    watcher: object


def _skipped_passes() -> Collection[str]:
    names = os.environ.get("ARENA_COMPILE_SKIP", "").replace(",", " ").split()
    if unknown := [name for name in names if name not in OPTIONAL]:
        raise ValueError(f"ARENA_COMPILE_SKIP takes any of {', '.join(OPTIONAL)}, not {unknown[0]!r}")
    return names


def planned(trace: Trace, backend: Backend, rounds: Rounds | None) -> tuple[Executable, Schedule]:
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
    return executable, compiled(graph, backend.traits, executable.work_of, rounds, _skipped_passes())


def scratch_layout(schedule: Schedule) -> Layout:
    return Layout.of((schedule.scratch,), np.uint8)


def cached(trace: Trace, allocator: Allocator, rounds: Rounds | None = None) -> Built | None:
    key = trace.serial, rounds
    found: Built | None = allocator.programs.peek(key) or allocator.plans.peek(key)
    return found


def built(trace: Trace, allocator: Allocator, rounds: Rounds | None = None) -> Built:
    """The arena keeps it, since it holds the context, for as long as the trace lives."""
    if (found := cached(trace, allocator, rounds)) is not None:
        return found
    executable, schedule = planned(trace, allocator.open_backend(), rounds)
    cache, key = allocator.plans if executable.holds_plans else allocator.programs, (trace.serial, rounds)

    def link() -> Built:
        executable.link(schedule)
        scratch = allocator.bucket(scratch_layout(schedule)) if schedule.scratch else None
        watcher = weakref.ref(trace, _forgetting(weakref.ref(cache), key))
        return Built(executable, list(map(allocator.bucket, trace.results)), scratch, watcher)

    return cache.get(key, link)


def _forgetting(cache: weakref.ref[BoundedCache], key: Any) -> Any:
    return lambda _: (live := cache()) is not None and live.entries.pop(key, None)
