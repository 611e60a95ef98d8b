"""Transforms in our own kernels, which read or write a frame five times, not eleven as with cuFFT."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from arena.backends.cuda.registration import kernels
from arena.backends.cuda.registration.steps import Buffers, Images, Launch, Steps

if TYPE_CHECKING:
    from arena.backends.cuda.registration.tiles import FusedGrid
    from arena.backends.registration import Settings
    from arena.layout import Layout

# Kernels over this many points run long enough to hide their start and their tail.
CHUNK_POINTS = 2**26


class FusedPath:
    """A `Path` for sides that are powers of two. Its spectra are [kx][ky], without the Nyquist column."""

    transposed = True

    def __init__(self, settings: Settings, grid: FusedGrid) -> None:
        self._settings, self._phase_only = settings, settings.method == "phase"
        self._down, self._across = down, across = grid
        self.height, self.width = down.side, across.side
        self.line_bins, self.lines = self.height, self.width // 2

        # Frequencies past the band, and rows of the surface past the radius, are never stored.
        band = 1 if self._phase_only else settings.band
        self._band_rows = math.ceil(band * self.height / 2) + 1
        self._column_blocks = math.ceil(band * self.lines / down.lines)
        self.coarse_lines = self._column_blocks * down.lines
        self._row_blocks = self.height // (2 * across.lines)
        blocks_each_way = settings.radius[0] // (2 * across.lines) + 1
        self._reach = blocks_each_way * 2 * across.lines
        self._search_blocks = min(2 * blocks_each_way, self._row_blocks)
        self.key_count = self._search_blocks * across.warps
        self.total_count = self._column_blocks * down.warps

    def capacity(self, count: int) -> int:
        return min(count, CHUNK_POINTS // (self.height * self.width))

    def work_layouts(self, capacity: int) -> Sequence[Layout]:
        return ()

    def _rows(self, images: Images, target: int, lines: int) -> Launch:
        reading = kernels.Reading.of(self._settings, images.dtype, images.weighted)
        arguments = (*images.frames, *images.taper, target, lines)
        return Launch(
            kernels.forward_rows(self._across, reading), (self._row_blocks, images.length, 1), arguments
        )

    def transform(self, images: Images, target: int, buffers: Buffers) -> Steps:
        yield self._rows(images, target, self.lines)
        grid = (self.lines // self._down.lines, images.length, 1)
        yield Launch(kernels.forward_columns(self._down, self._phase_only), grid, (target,))

    def correlate(
        self, images: Images, reference: int, search: tuple[int, int, int], buffers: Buffers
    ) -> Steps:
        yield self._rows(images, buffers.spectra, self.coarse_lines)
        yield Launch(
            kernels.correlate_columns(self._down, self._phase_only),
            (self._column_blocks, images.length, 1),
            (buffers.spectra, reference, buffers.saved, buffers.totals, self._band_rows, self._reach),
        )
        yield Launch(
            kernels.search_rows(self._across),
            (self._search_blocks, images.length, 1),
            (*search, buffers.spectra, buffers.keys, self.coarse_lines, self.height),
        )
