"""Which frames take the fused kernels, and how those divide their work on a given card."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from arena.registration.translation.settings import Settings

if TYPE_CHECKING:
    from arena.backends.cuda.launch import Limits

# For each side of a transform, and each of the four kernels: the points that a thread holds, the lines that
# a block takes, and the registers that a thread may use. Rows are transposed on their way to and from memory,
# so they need several lines to fill whole sectors. These were the fastest on an H100.
TILES = {
    # side: (columns, rows, search, rings)
    64: ((8, 16, 64), (8, 16, 64), (8, 16, 64), (8, 16, 64)),
    128: ((8, 8, 64), (16, 16, 64), (16, 16, 64), (8, 8, 64)),
    256: ((16, 8, 80), (16, 16, 64), (16, 8, 64), (16, 8, 64)),
    512: ((16, 4, 80), (32, 8, 96), (32, 8, 96), (16, 8, 64)),
    1024: ((16, 1, 80), (32, 4, 96), (32, 4, 96), (16, 4, 64)),
    2048: ((16, 1, 80), (16, 2, 64), (32, 4, 80), (16, 2, 64)),
    4096: ((16, 1, 80), (16, 2, 64), (16, 4, 64), (16, 2, 64)),
}

WARP = 32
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


def _fitted(side: int, points: int, lines: int, registers: int, limits: Limits) -> Tile | None:
    tile = Tile(side, points, lines)
    if tile.shared > limits.shared_per_block:
        return _fitted(side, points, lines // 2, registers, limits) if lines > 1 and tile.warps > 1 else None
    by_registers = REGISTERS // (tile.threads * registers)
    by_memory = limits.shared_per_multiprocessor // (tile.shared + RESERVED_SHARED)
    return tile._replace(resident=max(min(by_registers, by_memory), 1))


class FusedGrid(NamedTuple):
    """The tiles of the fused kernels."""

    columns: Tile
    rows: Tile
    search: Tile
    rings: Tile


def fused_grid(settings: Settings, limits: Limits) -> FusedGrid | None:
    """The fused transform for these frames, or None if they are left to the compiled estimator."""
    if (size := settings.power_of_two_grid) is None or not all(side in TILES for side in size):
        return None
    height, width = size
    sides = (height, width, width, height)
    down, across, search, rings = (_fitted(side, *TILES[side][at], limits) for at, side in enumerate(sides))
    if not (down and across and search and rings) or (settings.passes and rings.lines < 2):
        return None  # a refining pass holds a column of each of two spectra
    return FusedGrid(down, across, search, rings)
