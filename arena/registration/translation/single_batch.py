"""Calls that repeat, as in a camera's loop, where the Python around the kernels costs as much as they do.

A loop gets the same block of scratch each round, so whatever follows from its address is worked out once.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from arena.errors import ArenaExhausted
from arena.layout import Layout, Span
from arena.registration.frames import Reader, Stack
from arena.registration.packing import Packing
from arena.registration.translation.estimator import Estimator, Matcher
from arena.registration.translation.records import records_layout
from arena.registration.translation.solver import solver_for
from arena.registration.translation.stack_passes import LABEL, Prepared
from arena.registration.translation.validity import Estimates, estimates_layout
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call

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
    matcher: Matcher
    buffer: Span | None
    records: Span
    estimates: Span


def spare_layout(call: Call, estimator: Estimator) -> Layout | None:
    """Scratch for one frame, to be kept behind the reference, if it is small enough not to be missed."""
    if estimator.cleans_all:
        return None
    layout = _packing(call, estimator, None, 1).layout
    return layout if layout.nbytes <= min(LARGEST_SPARE, call.allocator.queue.room() * SPARE_SHARE) else None


def _packing(call: Call, estimator: Estimator, buffer: Layout | None, count: int) -> Packing:
    scratch = solver_for(call, estimator.settings).batch_layouts(count)
    axes = len(estimator.options.shape)
    return Packing(buffer, records_layout(count, axes), estimates_layout(count, axes), *scratch)


class SingleBatch:
    """Remembers the last call only, in fields that a thread reads once and replaces whole."""

    def __init__(self, estimator: Estimator, reference: Prepared, spare: Span | None) -> None:
        self._estimator, self._reference, self._spare = estimator, reference, spare
        self._spare_user: dict[str, Call] = {}  # at most one
        self._plan: _Plan | None = None
        self._placement: _Placement | None = None

    def measure(self, allocator: Allocator, stream: Any, stack: Stack) -> Estimates | None:
        """The estimates on one frame or a device stack as they lie, or None if one batch will not do."""
        if not (stack.single or (stack.on_device and stack.count)):
            return None
        with Call(allocator, stream, LABEL) as call:
            kept = call.span(self._reference.kept)
            source = call.borrow(stack.data)
            kind = source.layout if isinstance(source, Span) else (source.dtype,)
            if (plan := self._plan) is None or plan.kind != kind:
                self._plan = plan = self._make_plan(call, stack, kind)
            if plan is None:
                return None
            size, spare = plan.packing.layout.shape[0], self._spare
            if spare is not None and size <= spare.shape[0] and self._take_spare(call):
                return self._run(call, self._place(plan, kept, spare), source)
            if not stack.single and size > allocator.queue.room():
                return None
            try:
                (block,) = call.scratch(plan.packing.layout, optional=True)
            except ArenaExhausted:
                return None  # smaller batches, or several blocks, may still fit
            return self._run(call, self._place(plan, kept, block), source)

    def _take_spare(self, call: Call) -> bool:
        """Whether the spare scratch is this call's, until it ends."""

        def give_back() -> None:
            if self._spare_user.get("call") is call:
                if call.failed:
                    call.backend.synchronize(call.stream)  # the next user may be on another stream
                self._spare_user.clear()

        call.defer(give_back)
        return self._spare_user.setdefault("call", call) is call

    def _run(self, call: Call, placement: _Placement, source: Any) -> Estimates:
        """This waits for the device."""
        plan, _, matcher, buffer, records, estimates = placement
        if buffer is not None:
            call.load(buffer, source)
        frames = Span(source.address, plan.frames) if buffer is None else buffer
        matcher.measure(call, frames, self._reference.scale, records)
        if (
            frames.shape[0] == 1
            and (estimate := self._estimator.validator.row(call.get(records)[0])) is not None
        ):
            return estimate[None]
        return matcher.validate(call, records, estimates)

    def _make_plan(self, call: Call, stack: Stack, kind: object) -> _Plan | None:
        reader, solver, count = Reader(call, stack), solver_for(call, self._estimator.settings), stack.count
        if count > (solver.batch_limit if reader.direct else 1):
            return None
        frames = reader.buffer_layout(count) or reader.read(0, count, None).layout
        return _Plan(kind, frames, _packing(call, self._estimator, reader.buffer_layout(count), count))

    def _place(self, plan: _Plan, kept: Span, block: Span) -> _Placement:
        placement = self._placement
        if placement is None or placement.plan is not plan or placement.address != block.address:
            buffer, records, estimates, *scratch = plan.packing.spans(block)
            matcher = Matcher(self._estimator, kept, scratch)
            self._placement = placement = _Placement(plan, block.address, matcher, buffer, records, estimates)
        return placement
