"""Runs of a file's bytes, read and decoded side by side, each straight into its place in an array.

A format's library reads on one thread, and into memory of its own. So where the layout is a common one, it
only says where the pixels lie. Whatever goes wrong here is left for the library to meet and to name.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.workers import run_all

# Less than this is not worth waking a thread for, and much more would leave some idle.
_TASK_BYTES = 1 << 20
# Shorter runs spend their time in Python.
FEWEST_BYTES = 1 << 15


class Piece(NamedTuple):
    """`decode(data, target)` fills `target` from the bytes. Without it, they are the target's own."""

    offset: int
    length: int
    target: NDArray[Any]
    decode: Callable[[bytes, NDArray[Any]], None] | None = None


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


def _convert(stored: np.dtype[Any], data: bytes, target: NDArray[Any]) -> None:
    target[...] = np.frombuffer(data, stored)


def read_pieces(descriptor: Callable[[], int], pieces: Iterable[Piece]) -> bool:
    """Whether it could. The file's position stays as it is."""
    if not hasattr(os, "preadv"):
        return False
    try:
        tasks = list(_tasks(pieces))
        run_all(map(partial(partial, _read, descriptor()), tasks))
    except Exception:
        return False
    return True


def _tasks(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    task, nbytes = [], 0
    for piece in pieces:
        task.append(piece)
        if (nbytes := nbytes + piece.target.nbytes) >= _TASK_BYTES:
            yield task
            task, nbytes = [], 0
    if task:
        yield task


def _read(descriptor: int, pieces: list[Piece]) -> None:
    for offset, length, target, decode in pieces:
        if decode is None and os.preadv(descriptor, [target.view(np.uint8).data], offset) == length:
            continue
        if decode is None or len(data := os.pread(descriptor, length, offset)) < length:
            raise EOFError
        decode(data, target)
