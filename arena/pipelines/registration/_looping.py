"""One frame a call, as from a camera, where the Python around the kernels costs as much as they do.

A loop gets the same block of scratch each round, so whatever follows from its address is worked out once.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from arena.core.call import Call
from arena.layout import Layout, Span
from arena.pipelines.registration._estimator import Estimator, Records, records_layout
from arena.pipelines.registration._frames import Reader, Stack
from arena.pipelines.registration._measuring import Prepared
from arena.pipelines.registration._packing import Packing


class _Plan(NamedTuple):
    kind: object  # the frames' layout, or their dtype if they are on the host
    frames: Layout
    packing: Packing


class _Placement(NamedTuple):
    plan: _Plan
    address: int
    kept: list[Span]
    buffer: Span | None
    records: Span
    scratch: list[Span]


class FrameLoop:
    """Remembers the last call only, in fields that a thread reads once and replaces whole."""

    def __init__(self, estimator: Estimator, reference: Prepared) -> None:
        self._estimator, self._reference = estimator, reference
        self._plan: _Plan | None = None
        self._placement: _Placement | None = None

    def measure(self, call: Call, frame: Stack) -> Records:
        """The record of a frame as it lies."""
        estimator, plan, placement = self._estimator, self._plan, self._placement
        registrar, kept = call.registrar(estimator.settings), call.span(self._reference.kept)
        source: Any = call.borrow(frame.data)
        kind = source.layout if isinstance(source, Span) else (source.dtype,)
        if plan is None or plan.kind != kind:
            reader = Reader(call, frame)
            packing = Packing(reader.buffer_layout(1), records_layout(1), *registrar.batch_layouts(1))
            self._plan = plan = _Plan(kind, Layout.of((1, *reader.shape), reader.dtype), packing)
        (block,) = call.scratch(plan.packing.layout)
        if placement is None or placement.plan is not plan or placement.address != block.address:
            buffer, records, *scratch = plan.packing.spans(block)
            buffers = estimator.reference_spans(kept)
            self._placement = placement = _Placement(plan, block.address, buffers, buffer, records, scratch)

        if placement.buffer is not None:
            call.load(placement.buffer, source)
        frames = Span(source.address, plan.frames) if placement.buffer is None else placement.buffer
        scale = self._reference.scale
        registrar.measure(
            frames, scale, None, placement.kept, placement.scratch, placement.records, call.stream
        )
        return call.get(placement.records)
