"""Aligned host memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.layout import Layout
from arena.memory.sizes import ALIGNMENT


def aligned_empty(layout: Layout, alignment: int = ALIGNMENT) -> NDArray[Any]:
    try:
        raw = np.empty(layout.nbytes + alignment, np.uint8)
    except ValueError:  # more than an address can count
        raise MemoryError(f"cannot allocate {layout.nbytes} bytes for {layout}") from None
    return np.ndarray(layout.shape, layout.dtype, raw, -raw.ctypes.data % alignment)


class HostSlab:
    def __init__(self, nbytes: int) -> None:
        self._bytes = aligned_empty(Layout.of((nbytes,), np.uint8))
        self.address: int = self._bytes.ctypes.data
