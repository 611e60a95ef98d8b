"""Which frames take the fused kernels, and how those divide their work on a given card."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from arena.backends.cuda.registration.kernels import WARP
from arena.backends.registration import SHORTEST_AXIS, Settings

if TYPE_CHECKING:
    from arena.backends.cuda.kernels import Limits

# For each side of a transform: the points that a thread holds, and the lines that a block takes. Rows are
# transposed on their way to memory, so they need several lines to write whole sectors. Measured on an H100.
ROW_TILES = {
    64: (8, 16),
    128: (16, 16),
    256: (16, 8),
    512: (32, 8),
    1024: (32, 8),
    2048: (16, 4),
    4096: (16, 2),
}
COLUMN_TILES = {
    64: (8, 16),
    128: (16, 16),
    256: (16, 8),
    512: (32, 8),
    1024: (32, 4),
    2048: (16, 1),
    4096: (16, 1),
}
# A frame is padded to at most this many times its area; past that, cuFFT at its own size is faster.
MOST_PADDING = 3.0

BANKS = 16  # of complex numbers in shared memory
COMPLEX_BYTES = 8
REGISTERS = 65536  # of a multiprocessor
RESERVED_SHARED = 1024  # bytes that the driver takes for each block


class Tile(NamedTuple):
    """A block of a fused kernel: `lines` transforms of `side` points, `points` of them in each thread."""

    side: int
    points: int
    lines: int
    resident: int = 1  # the blocks that a multiprocessor should hold, which bounds their registers
    unroll: int = 1

    @property
    def threads(self) -> int:
        return self.lines * self.side // self.points

    @property
    def warps(self) -> int:
        return self.threads // WARP

    @property
    def pitch(self) -> int:
        """Elements from one shared line to the next, chosen so that reading across them meets no conflict."""
        padded = self.side + self.side // BANKS
        return padded + (max(BANKS // self.lines, 1) - padded) % BANKS

    @property
    def shared(self) -> int:
        return self.lines * self.pitch * COMPLEX_BYTES


def _fitted(side: int, points: int, lines: int, limits: Limits) -> Tile | None:
    tile = Tile(side, points, lines)
    if tile.shared > limits.shared_per_block:
        return _fitted(side, points, lines // 2, limits) if lines > 1 and tile.warps > 1 else None
    by_registers = REGISTERS // (tile.threads * 4 * max(points, 16))  # half for the points, half to work in
    by_memory = limits.shared_per_multiprocessor // (tile.shared + RESERVED_SHARED)
    return tile._replace(resident=max(min(by_registers, by_memory), 1))


class FusedGrid(NamedTuple):
    """The tiles along the two axes of a fused transform."""

    columns: Tile
    rows: Tile


def fused_grid(settings: Settings, limits: Limits) -> FusedGrid | None:
    """The fused transform for these frames, or None if they are left to cuFFT."""
    rows, columns = settings.shape
    height, width = (max(1 << (side - 1).bit_length(), min(ROW_TILES)) for side in settings.shape)
    allowed = 1 if settings.method == "phase" else MOST_PADDING
    if max(height, width) > max(ROW_TILES) or min(rows, columns) < SHORTEST_AXIS:
        return None
    if height * width > allowed * rows * columns:
        return None
    down, across = _fitted(height, *COLUMN_TILES[height], limits), _fitted(width, *ROW_TILES[width], limits)
    return FusedGrid(down, across) if down and across else None
