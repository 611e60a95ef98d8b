"""The table of shifts, and the line that sums it up."""

from collections.abc import Iterator

import numpy as np

from arena.io.errors import listing
from arena.registration.offsets import Offsets

_ROWS_AT_ONCE = 4096


def empty_offsets(count: int) -> Offsets:
    return Offsets(np.zeros((count, 2)), np.zeros(count), np.zeros(count), np.zeros(count, bool))


def table_text(offsets: Offsets) -> Iterator[str]:
    """The CSV, in pieces."""
    yield "frame,dy,dx,sigma,score,valid\n"
    for start in range(0, len(offsets.valid), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        columns = (offsets.shift[part], offsets.sigma[part], offsets.score[part], offsets.valid[part])
        rows = enumerate(zip(*(column.tolist() for column in columns), strict=True), start)
        yield "".join(
            f"{frame},{dy:z.4f},{dx:z.4f},{sigma:.4g},{score:z.4g},{valid:d}\n"
            for frame, ((dy, dx), sigma, score, valid) in rows
        )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def invalid_frames(offsets: Offsets) -> str:
    """Such as "4 invalid (frames 2, 7-9)"."""
    count = int(np.count_nonzero(~offsets.valid))
    if not count:
        return "0 invalid"
    edges = np.flatnonzero(np.diff(~offsets.valid, prepend=False, append=False)).reshape(-1, 2)
    runs = [f"{start}-{stop - 1}" if stop - start > 1 else str(start) for start, stop in edges]
    return f"{count} invalid (frame{'s' * (count > 1)} {listing(runs)})"
