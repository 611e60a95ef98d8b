"""The arena that a job runs in."""

import functools
import math
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.backends.selection import select
from arena.cli.arguments import Job
from arena.errors import ArenaExhausted
from arena.io.errors import dimensions
from arena.layout import working_dtype
from arena.memory.sizes import format_size, parse_size
from arena.registration.footprint import bytes_needed

# Without --memory, the arena starts small and grows as far as this.
_DEFAULT_LIMIT = "90%"
_FIRST_BYTES = 1 << 20
# On a GPU it starts with room for whole runs of frames too, since each growth collects garbage first.
_RUN_BYTES, _RUN_SHARE = 1 << 30, 8
# Upper bounds: what a field takes for each pixel, and the frames that a tracker keeps besides its window.
_FIELD_BYTES, _TRACKER_FRAMES = 128, 8


def make_arena(job: Job, frame_shape: tuple[int, ...], dtype: np.dtype[Any]) -> Arena:
    """An arena in which the job fits, or a refusal that says what would do."""
    backend = select(job.backend, None, None)
    limit = parse_size(job.memory or _DEFAULT_LIMIT, "--memory", backend.free_memory)
    with Arena(_FIRST_BYTES, backend=backend.name) as probe:
        size = functools.partial(
            bytes_needed,
            probe,
            frame_shape,
            dtype,
            method=job.method,
            max_shift=job.max_shift,
            despike=job.despike,
            motion=job.motion,
            masked=job.mask is not None,
            corrects=bool(job.flat or job.dark),
            align=bool(job.aligned or job.plot),
            mean=job.reference == "mean",
        )
        # Room for still structure is advised, but frames without any are not refused for lack of it.
        least, needed = size(still=False), size()
    pixels = math.prod(frame_shape)
    if job.field:
        needed = max(needed, _FIELD_BYTES * pixels)
    if job.track:
        needed += (job.track + _TRACKER_FRAMES) * working_dtype(dtype).itemsize * pixels
    if least > limit:
        mebibytes = math.ceil(needed / 2**20)
        need = f"frames of {dimensions(frame_shape)} need {mebibytes} MiB on the {backend.name} back end"
        if job.memory:
            raise ArenaExhausted(
                f"{need}, but --memory is {format_size(limit)}; give --memory {mebibytes}MiB"
            )
        way_out = "use --backend host" if backend.name == "cuda" else "use a larger machine"
        raise ArenaExhausted(f"{need}, but {format_size(limit)} can be had; crop or bin them, or {way_out}")
    if backend.name == "cuda":
        needed += min(_RUN_BYTES, limit // _RUN_SHARE)
    return Arena(limit if job.memory else min(needed, limit), limit=limit, backend=backend.name)
