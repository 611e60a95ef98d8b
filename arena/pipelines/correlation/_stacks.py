"""One kernel over a stack of frames, in batches that fit the arena."""

from __future__ import annotations

from typing import Any

import numpy as np

from arena.core.call import Call, Data, Output, Request
from arena.layout import Layout, Span, span_of
from arena.pipelines._filters import Filter
from arena.pipelines._spectra import largest_work
from arena.pipelines._tally import Tally, count_on_host, refuse_non_finite

# Enough to fill a large GPU. More would only take the arena from others.
BATCH_BYTES = 64 << 20
SKIP_THE_CHECK = ", or pass check_finite=False"


def sweep_stack(
    call: Call,
    filter: Filter,
    frames: Data,
    output: Output,
    *,
    kernel: Data | None = None,
    spectrum: Span | None = None,
    name: str,
    check_finite: bool,
) -> Any:
    """Filter one frame or a stack, called `name`, with either a `kernel`, called b, or its `spectrum`."""
    single = frames.ndim == len(filter.sweep.shape)
    frames = frames[None] if single else frames
    check_frames = check_finite and frames.dtype.kind in "fc"
    check_kernel = check_finite and kernel is not None and kernel.dtype.kind in "fc"
    snapshot = None
    if len(frames) > 1 and output.request is None and _overlap(frames, output.target):
        # An early batch's results must not replace a later batch's frames, nor any if one is bad.
        if not isinstance(frames, Span):
            frames = frames.copy()
            if check_frames:
                refuse_non_finite(name, count_on_host(frames), frames.size, SKIP_THE_CHECK)
        elif not (isinstance(output.target, Span) and output.target.coincides(frames)):
            snapshot = Layout.of(frames.shape, frames.dtype)

    writes_out = not isinstance(output.buffer, Layout)
    tally = Tally(call, frames.shape, filter.sweep.kernel_shape)
    shared_work = [tally.layout, *([] if kernel is None else [filter.kernel_work])]

    def requests(count: int) -> list[Request | None]:
        batch = filter.batch(count, frames, writes_out)
        work = largest_work([batch.work, *shared_work])
        return [output.request, spectrum or filter.spectrum, snapshot, work, *batch.requests]

    most = _even_share(len(frames), BATCH_BYTES // max(filter.frame_bytes(frames, writes_out), 1))
    count, (_, ready, copy, work, *scratch) = call.scratch_batches(most, requests)
    batch = filter.batch(count, frames, writes_out)
    tally.use(work)
    target = output.target[None] if single else output.target
    if copy is not None:
        call.load(copy, frames)
        frames = copy

    unchecked = {name: frames} if check_frames and isinstance(frames, Span) else {}
    if kernel is not None:
        loaded = filter.load_kernel(ready, kernel)
        unchecked |= {"b": loaded} if check_kernel else {}
    tally.require_finite(unchecked, SKIP_THE_CHECK)
    if kernel is not None:
        filter.transform_kernel(ready, work)

    for first in range(0, len(frames), count):
        part = slice(first, first + count)
        loaded = batch.load(scratch, frames[part])
        if check_frames and not isinstance(frames, Span):  # the device counts faster than the host
            tally.count_non_finite(loaded)
            if any(tally.read()):
                refuse_non_finite(name, count_on_host(frames), frames.size, SKIP_THE_CHECK)
        call.store(target[part], batch.apply(scratch, work, loaded, ready, target[part]))
    return output.finish()


def _overlap(first: Data, second: Data) -> bool:
    one, other = (span_of(data) if isinstance(data, np.ndarray) else data for data in (first, second))
    return one.overlaps(other)


def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal batches: a short last one costs as much as the others."""
    batches = max(-(-total // max(most, 1)), 1)
    return -(-total // batches)
