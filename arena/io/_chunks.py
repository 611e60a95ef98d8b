"""Reading a stack in chunks, one ahead of the work."""

import math
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor

from arena.io._arrays import Pixels
from arena.io._stack import Stack

_USUAL_PIXELS = 1 << 21
_MOST_FRAMES = 64
_MOST_PIXELS = 1 << 25
_MOST_STORED_CHUNK_BYTES = 1 << 29


def chunk_ranges(stack: Stack) -> Generator[slice, None, None]:
    """Runs of frames that are worth a call each. Their size does not depend on the stack's length."""
    pixels = math.prod(stack.shape[1:])
    one_per_core = min(os.cpu_count() or 1, _MOST_PIXELS // pixels)
    step = max(1, one_per_core, min(_MOST_FRAMES, _USUAL_PIXELS // pixels))
    stored = stack._chunk_frames
    if stored * pixels * stack.dtype.itemsize <= _MOST_STORED_CHUNK_BYTES:
        step = math.ceil(step / stored) * stored
    return (slice(start, min(start + step, len(stack))) for start in range(0, len(stack), step))


def read_ahead(stack: Stack) -> Generator[Pixels, None, None]:
    """The stack's chunks in order. The next one is read while the caller works on this one."""
    ranges = chunk_ranges(stack)
    with ThreadPoolExecutor(1, thread_name_prefix="arena-reader") as reader:
        pending = reader.submit(stack.__getitem__, next(ranges))
        for following in ranges:
            frames = pending.result()
            pending = reader.submit(stack.__getitem__, following)
            yield frames
        yield pending.result()
