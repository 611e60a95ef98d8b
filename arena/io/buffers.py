"""Memory for runs of frames that is used again, since fresh pages cost more than reading into them."""

import math
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from arena.io.lazy_arrays import Pixels
from arena.layout import Layout

# One is being filled, one is in use, and one is about to be dropped.
_MOST_BUFFERS = 3

# A back end's `pinned`.
Allocate = Callable[[Layout], Pixels]


class Buffers:
    """Lends a buffer until the last view of it is gone, so none is refilled while anyone can still read it.

    Whoever queues a transfer must hold the array until that is done. It is safe to share among threads.
    """

    def __init__(self) -> None:
        self._slots: list[tuple[Pixels, weakref.ref[Pixels]]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, ()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], allocate: Allocate) -> Pixels:
        """If all buffers are lent, or no more memory can be locked, it is an ordinary array."""
        size = math.prod(shape)
        with self._lock, suppress(MemoryError):
            slots = self._slots
            place = next((at for at, (_, loan) in enumerate(slots) if loan() is None), len(slots))
            if place < _MOST_BUFFERS:
                fits = place < len(slots) and len(slots[place][0]) >= size * dtype.itemsize
                memory = slots[place][0] if fits else allocate(Layout.of((size * dtype.itemsize,), np.uint8))
                # Through a memoryview, or NumPy would make `memory` itself the base of every view.
                lent = np.frombuffer(memory.data, dtype, size)
                slots[place : place + 1] = [(memory, weakref.ref(lent))]
                return lent.reshape(shape)
        return np.empty(shape, dtype)
