"""Calls that repeat, as in a camera's loop, where the Python around the kernels costs as much as they do.

A loop gets the same block of scratch each round, so whatever follows from its address is worked out once.
"""

from __future__ import annotations

import threading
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

# Asking the arena for scratch takes a tenth of a small frame's time, so a registration keeps its own.
LARGEST_SPARE = 4 << 20
SPARE_SHARE = 1 / 32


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


def spare_layout(call: Call, estimator: Estimator) -> Layout | None:
    """Scratch for one frame, to be kept behind the reference, if it is small enough not to be missed."""
    if estimator.cleans_all:
        return None
    layout = _packing(call, estimator, None, 1).layout
    return layout if layout.nbytes <= min(LARGEST_SPARE, call.arena._turns.room() * SPARE_SHARE) else None


def _packing(call: Call, estimator: Estimator, buffer: Layout | None, count: int) -> Packing:
    scratch = call.registrar(estimator.settings).batch_layouts(count)
    return Packing(buffer, records_layout(count), verdicts_layout(count), *scratch)


class Loop:
    """Remembers the last call only, in fields that a thread reads once and replaces whole."""

    def __init__(self, estimator: Estimator, reference: Prepared, spare: Span | None) -> None:
        self._estimator, self._reference, self._spare = estimator, reference, spare
        self._spare_taken = threading.Lock()
        self._plan: _Plan | None = None
        self._placement: _Placement | None = None

    def measure(self, arena: Arena, stream: Any, stack: Stack) -> Verdicts | None:
        """The verdicts on one frame or a device stack as they lie, or None if one batch will not do."""
        if not (stack.single or (stack.on_device and stack.count)):
            return None
        with Call(arena, stream, LABEL) as call:
            kept = call.span(self._reference.kept)
            source = call.borrow(stack.data)
            kind = source.layout if isinstance(source, Span) else (source.dtype,)
            if (plan := self._plan) is None or plan.kind != kind:
                self._plan = plan = self._make_plan(call, stack, kind)
            if plan is None:
                return None
            size, spare = plan.packing.layout.shape[0], self._spare
            if spare is not None and size <= spare.shape[0] and self._spare_taken.acquire(blocking=False):
                try:
                    return self._run(call, self._place(plan, kept, spare), source)
                except BaseException:
                    call.backend.synchronize(call.stream)  # the next user may be on another stream
                    raise
                finally:
                    self._spare_taken.release()
            if not stack.single and size > arena._turns.room():
                return None
            try:
                (block,) = call.scratch(plan.packing.layout)
            except ArenaExhausted:
                return None  # smaller batches, or several blocks, may still fit
            return self._run(call, self._place(plan, kept, block), source)

    def _run(self, call: Call, placement: _Placement, source: Any) -> Verdicts:
        """This waits for the device."""
        plan, _, meter, buffer, records, verdicts = placement
        if buffer is not None:
            call.load(buffer, source)
        frames = Span(source.address, plan.frames) if buffer is None else buffer
        meter.measure(call, frames, self._reference.scale, records)
        if frames.shape[0] == 1 and (verdict := self._estimator.judge.row(call.get(records)[0])) is not None:
            return verdict[None]
        return meter.judge(call, records, verdicts)

    def _make_plan(self, call: Call, stack: Stack, kind: object) -> _Plan | None:
        reader, registrar, count = Reader(call, stack), call.registrar(self._estimator.settings), stack.count
        if count > (registrar.batch_limit if reader.direct else 1):
            return None
        frames = reader.buffer_layout(count) or reader.read(0, count, None).layout
        return _Plan(kind, frames, _packing(call, self._estimator, reader.buffer_layout(count), count))

    def _place(self, plan: _Plan, kept: Span, block: Span) -> _Placement:
        placement = self._placement
        if placement is None or placement.plan is not plan or placement.address != block.address:
            buffer, records, verdicts, *scratch = plan.packing.spans(block)
            meter = Meter(self._estimator, kept, scratch)
            self._placement = placement = _Placement(plan, block.address, meter, buffer, records, verdicts)
        return placement
