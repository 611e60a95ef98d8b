"""Runs of a file's bytes, read and decoded side by side, each straight into its place in an array.

A format's library reads on one thread, and into memory of its own. So where the layout is a common one, it
only says where the pixels lie. Whatever goes wrong here is left for the library to meet and to name.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.workers import run_all, thread_count

# Less is not worth waking a thread for, and more would leave some idle and hold much that is encoded.
_TASK_BYTES, _MOST_TASK_BYTES = 1 << 20, 1 << 22
# Shorter runs spend their time in Python.
FEWEST_BYTES = 1 << 15

Encoded = bytes | memoryview


class Piece(NamedTuple):
    """`decode(data, target)` fills `target` from the bytes. Without it, they are the target's own."""

    offset: int
    length: int
    target: NDArray[Any]
    decode: Callable[[Encoded, NDArray[Any]], None] | None = None


class Unusual(Exception):
    """The pixels are not stored in a way that is read in pieces."""


def plain_pieces(offset: int, stored: np.dtype[Any], target: NDArray[Any]) -> Iterator[Piece]:
    """For values that lie end to end, as they do in `target`."""
    assert target.flags.c_contiguous
    values, step = target.reshape(-1), 2 * _TASK_BYTES // stored.itemsize
    decode = None if stored == target.dtype else partial(_convert, stored)
    for start in range(0, len(values), step):
        part = values[start : start + step]
        yield Piece(offset + start * stored.itemsize, len(part) * stored.itemsize, part, decode)


def _convert(stored: np.dtype[Any], data: Encoded, target: NDArray[Any]) -> None:
    target[...] = np.frombuffer(data, stored)


def read_pieces(descriptor: Callable[[], int], pieces: Iterable[Piece]) -> bool:
    """Whether it could. The file's position stays as it is."""
    if not hasattr(os, "preadv"):
        return False
    try:
        tasks = list(_tasks(list(pieces)))
        run_all(map(partial(partial, _read, descriptor()), tasks))
    except Exception:
        return False
    return True


def _tasks(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    share = sum(piece.target.nbytes for piece in pieces) // thread_count()
    enough = min(max(share, _TASK_BYTES), _MOST_TASK_BYTES)
    task, nbytes = [], 0
    for piece in pieces:
        task.append(piece)
        if (nbytes := nbytes + piece.target.nbytes) >= enough:
            yield task
            task, nbytes = [], 0
    if task:
        yield task


def _read(descriptor: int, pieces: list[Piece]) -> None:
    """Encoded pieces that lie together are read at once, since threads queue for the GIL after each read."""
    start, stop = min(each.offset for each in pieces), max(each.offset + each.length for each in pieces)
    together = stop - start <= 2 * min(sum(each.length for each in pieces if each.decode), _MOST_TASK_BYTES)
    held = memoryview(os.pread(descriptor, stop - start, start)) if together else None
    for offset, length, target, decode in pieces:
        if decode is None:
            if os.preadv(descriptor, [target.view(np.uint8).data], offset) < length:
                raise EOFError
            continue
        data = os.pread(descriptor, length, offset) if held is None else held[offset - start :][:length]
        if len(data) < length:
            raise EOFError
        decode(data, target)
