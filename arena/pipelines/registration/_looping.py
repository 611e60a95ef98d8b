"""Calls that repeat, as in a camera's loop, where the Python around the kernels costs as much as they do.

A loop gets the same block of scratch each round, so whatever follows from its address is worked out once.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arena.core.call import Call
from arena.errors import ArenaExhausted
from arena.layout import Layout, Span
from arena.pipelines.registration._estimator import Estimator, Meter, records_layout
from arena.pipelines.registration._frames import Reader, Stack
from arena.pipelines.registration._judging import Verdicts, verdicts_layout
from arena.pipelines.registration._measuring import LABEL, Prepared
from arena.pipelines.registration._packing import Packing

if TYPE_CHECKING:
    from arena.core.arena import Arena


class _Plan(NamedTuple):
    kind: object  # the frames' layout, or their dtype if they are on the host
    frames: Layout
    packing: Packing


class _Placement(NamedTuple):
    plan: _Plan
    address: int
    meter: Meter
    buffer: Span | None
    records: Span
    verdicts: Span


class Loop:
    """Remembers the last call only, in fields that a thread reads once and replaces whole."""

    def __init__(self, estimator: Estimator, reference: Prepared) -> None:
        self._estimator, self._reference = estimator, reference
        self._plan: _Plan | None = None
        self._placement: _Placement | None = None

    def measure(self, arena: Arena, stream: Any, stack: Stack) -> Verdicts | None:
        """The verdicts on one frame or a device stack as they lie, or None if one batch will not do."""
        if not (stack.single or (stack.on_device and stack.count)):
            return None
        with Call(arena, stream, LABEL) as call:
            kept = call.span(self._reference.kept)
            source: Any = call.borrow(stack.data)
            kind = source.layout if isinstance(source, Span) else (source.dtype,)
            if (plan := self._plan) is None or plan.kind != kind:
                self._plan = plan = self._make_plan(call, stack, kind)
            if plan is None or not (stack.single or plan.packing.layout.shape[0] <= arena._turns.room()):
                return None
            try:
                (block,) = call.scratch(plan.packing.layout)
            except ArenaExhausted:
                return None  # smaller batches, or several blocks, may still fit
            _, _, meter, buffer, records, verdicts = self._place(plan, kept, block)
            if buffer is not None:
                call.load(buffer, source)
            frames = Span(source.address, plan.frames) if buffer is None else buffer
            meter.measure(call, frames, self._reference.scale, records)
            if stack.single and (verdict := self._estimator.judge.row(call.get(records)[0])) is not None:
                return verdict[None]
            return meter.judge(call, records, verdicts)

    def _make_plan(self, call: Call, stack: Stack, kind: object) -> _Plan | None:
        reader, registrar, count = Reader(call, stack), call.registrar(self._estimator.settings), stack.count
        if count > (registrar.batch_limit if reader.direct else 1):
            return None
        frames = reader.buffer_layout(count) or reader.read(0, count, None).layout
        results = records_layout(count), verdicts_layout(count)
        return _Plan(
            kind, frames, Packing(reader.buffer_layout(count), *results, *registrar.batch_layouts(count))
        )

    def _place(self, plan: _Plan, kept: Span, block: Span) -> _Placement:
        placement = self._placement
        if placement is None or placement.plan is not plan or placement.address != block.address:
            buffer, records, verdicts, *scratch = plan.packing.spans(block)
            meter = Meter(self._estimator, kept, scratch)
            self._placement = placement = _Placement(plan, block.address, meter, buffer, records, verdicts)
        return placement
