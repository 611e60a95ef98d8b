"""One kernel over a stack of frames, in batches that fit the arena."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arena.layout import Layout, Span, span_of
from arena.runtime.call import Call, Data, Request
from arena.runtime.output import Output
from arena.signal.checks import Reductions, count_on_host, refuse_non_finite
from arena.signal.filters import Filter
from arena.signal.spectra import largest_work

# Enough to fill a large GPU. More would only take the arena from others.
BATCH_BYTES = 64 << 20
SKIP_THE_CHECK = ", or pass check_finite=False"


def filter_stack(
    call: Call,
    filter: Filter,
    frames: Data,
    output: Output,
    *,
    out: Any,
    kernel: Data | None = None,
    spectrum: Span | None = None,
    kernel_mass: float = 0.0,
    name: str,
    check_finite: bool,
) -> Any:
    """Filter one frame or a stack, called `name`, with either a `kernel`, called b, or its `spectrum`.

    `kernel_mass` goes with a `spectrum`: its kernel's sum of magnitudes. `out` is what the caller gave.
    """
    single = frames.ndim == len(filter.geometry.shape)
    frames = frames[None] if single else frames
    snapshot = None
    if len(frames) > 1 and out is not None and _overlap(frames, output.target):
        frames, snapshot = _kept_apart(frames, output.target, name, check_finite)

    writes_out = not isinstance(output.buffer, Layout)
    reductions, kernel_name = Reductions(call), "b" if spectrum is None else "the template"
    if spectrum is not None:
        reductions.masses[kernel_name] = kernel_mass

    def requests(count: int) -> list[Request | None]:
        batch = filter.batch(count, frames, writes_out)
        work = batch.work if kernel is None else largest_work([batch.work, filter.kernel_work])
        return [
            output.request,
            spectrum or filter.spectrum,
            snapshot,
            reductions.layout,
            work,
            *batch.requests,
        ]

    most = 1 if single else _even_share(len(frames), filter.frame_bytes(frames, writes_out))
    count, (_, ready, copy, slots, work, *scratch) = call.scratch_batches(most, requests)
    batch = filter.batch(count, frames, writes_out)
    reductions.use(slots)
    target = output.target[None] if single else output.target
    if copy is not None:
        call.load(copy, frames)
        frames = copy

    if check_finite and isinstance(frames, Span):
        reductions.watch(name, frames)
    if kernel is not None:
        loaded = filter.load_kernel(ready, kernel)
        if check_finite and kernel.dtype.kind in "fc":
            reductions.watch(kernel_name, loaded, kernel)
        filter.transform_kernel(ready, work)
    for first in range(0, len(frames), count):
        part = slice(first, first + count)
        some, their_target = (frames, target) if count == len(frames) else (frames[part], target[part])
        loaded = batch.load(scratch, some)
        if check_finite and not isinstance(frames, Span) and frames.dtype.kind in "fc":
            reductions.watch(name, loaded, frames)  # the device counts faster than the host
        if out is not None:  # else nothing is lost by queuing the work before waiting for the count
            reductions.require_finite(SKIP_THE_CHECK)
        result = batch.apply(scratch, work, loaded, ready, their_target)
        if result is not their_target:
            call.store(their_target, result)
        reductions.require_finite(SKIP_THE_CHECK)
        if check_finite:
            reductions.require_in_range(
                result, loaded.dtype, math.prod(filter.geometry.lengths), name, kernel_name
            )
    return output.finish()


def _kept_apart(frames: Data, target: Data, name: str, check_finite: bool) -> tuple[Data, Layout | None]:
    """The frames to read, and the scratch to copy them to first, if any, when `target` overlaps them.

    An early batch's results must not replace a later batch's frames, nor any frames if one is bad.
    """
    if isinstance(frames, Span):
        frame_for_frame = isinstance(target, Span) and target.coincides(frames)
        return frames, None if frame_for_frame else Layout.of(frames.shape, frames.dtype)
    if check_finite:
        refuse_non_finite(name, count_on_host(frames), frames.size, SKIP_THE_CHECK)
    return frames.copy(), None


def _overlap(first: Data, second: Data) -> bool:
    one, other = (span_of(data) if isinstance(data, np.ndarray) else data for data in (first, second))
    return one.overlaps(other)


def _even_share(total: int, frame_bytes: int) -> int:
    """The size of the fewest equal batches: a short last one costs as much as the others."""
    batches = -(-total // max(BATCH_BYTES // frame_bytes, 1)) if frame_bytes else 1
    return -(-total // batches)
