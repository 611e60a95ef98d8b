"""`plan`: the steps of a call and of a `repeat`, gone through with stand-ins."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from arena.arrays.arena import empty_allocator
from arena.compiled import building, rounds
from arena.compiled.arguments import Arguments, is_array, mapped, stand_in
from arena.compiled.calls import Callee, Ready
from arena.compiled.reports import Plan, plan_of
from arena.layout import Layout
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.call import Call

# A loop may need a few single rounds before it settles on one trace, or never settle.
MOST_SINGLE_ROUNDS = 3


def plan(callee: Callee, args: Any, kwargs: Any) -> Plan:
    arguments = Arguments(*mapped(_for_a_plan, (args, kwargs)))
    has_arena = callee.arena is not None or any(isinstance(each, Buffer) for each in arguments.arrays)
    with callee.open(callee.allocator(arguments.arrays) if has_arena else empty_allocator()) as call:
        planner = _Planner(callee, call)
        ready = planner.ready(arguments)
        planner.once(ready, held=[])
        planner.repeat(arguments, ready)
        return plan_of(callee.name, *planner.shown, planner.peak)


def _for_a_plan(value: Any) -> Any:
    real = not is_array(value) or isinstance(value, np.ndarray | Layout) or on_device(value)
    return value if real else stand_in(value)


class _Planner:
    """Keeps the most room that any run needs, and the last schedule."""

    def __init__(self, callee: Callee, call: Call) -> None:
        self._callee, self._call, self.peak = callee, call, 0

    def ready(self, arguments: Arguments, arrays: list[Any] | None = None) -> Ready:
        return self._callee.ready(self._call, arguments, arrays or arguments.arrays, warn=False)

    def once(self, ready: Ready, held: list[Layout]) -> None:
        self._note(building.planned(ready.trace, self._call.backend, None), ready, held)

    def repeat(self, arguments: Arguments, ready: Ready) -> None:
        own: Collection[int] = ()
        for done in range(MOST_SINGLE_ROUNDS):
            try:
                ready = self.ready(arguments) if done else ready
                loop = rounds.loop_of(ready.trace, arguments, ready.operands.positions, ready.values)
            except Exception:  # one that is not meant for a loop may fail in any way on its own results
                return
            if loop.can_run(own):
                ready = self.ready(arguments, loop.with_stand_ins(arguments.arrays))
                planned = building.planned(
                    ready.trace, self._call.backend, loop.rounds(ready.operands.positions)
                )
                self._note(planned, ready, building.spares(planned.schedule))
                return
            if done:
                self.once(ready, held=[arguments.arrays[place] for place in own])
            arguments, own = rounds.following(arguments, ready.trace, loop, ready.trace.results, ready.values)

    def _note(self, planned: building.Planned, ready: Ready, others: Collection[Layout | None]) -> None:
        layouts = (
            *ready.operands.uploads(),
            *ready.trace.results,
            *others,
            building.scratch_of(planned.schedule),
        )
        room = sum(self._call.allocator.bucket(each).size for each in layouts if each is not None)
        self.shown, self.peak = planned, max(self.peak, room)
