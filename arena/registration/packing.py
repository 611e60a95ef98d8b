"""Several buffers in one block, so that steps which run in turn can share it."""

from __future__ import annotations

from typing import Any

import numpy as np

from arena.layout import Layout, Span
from arena.memory.sizes import ALIGNMENT


class Packing:
    """None stands for a buffer that is not needed."""

    def __init__(self, *layouts: Layout | None) -> None:
        self._parts: list[tuple[int, Layout | None]] = []
        end = 0
        for layout in layouts:
            self._parts.append((end, layout))
            end += 0 if layout is None else -(-layout.footprint // ALIGNMENT) * ALIGNMENT
        self.layout = Layout.of((end,), np.uint8)

    def spans(self, block: Span) -> list[Any]:
        return [layout and Span(block.address + offset, layout) for offset, layout in self._parts]


def largest(*layouts: Layout | None) -> Layout:
    """A block that can hold any one of `layouts`."""
    return Layout.of((max(layout.footprint if layout else 0 for layout in layouts),), np.uint8)
