"""Transforms in our own kernels, which keep the steps between two transforms out of memory."""

from __future__ import annotations

import math

from arena.registration.translation.fused import kernels
from arena.registration.translation.fused.steps import Buffers, Images, Launch, Steps
from arena.registration.translation.fused.tiles import WARP, FusedGrid
from arena.registration.translation.settings import LONGEST_STEP, NEWTON_STEPS, Settings

# Starting and draining a chunk's kernels costs about as much as 2^23 points, so chunks are long.
CHUNK_POINTS = 2**28
LONGEST_CHUNK = 2**15  # frames, which are an axis of a launch's grid
# A reference of more bins than this would leave the cache from one frame to the next, so all frames go
# through one group of its columns after another.
CACHED_BINS = 2**19
GROUP_COLUMNS = 32
# A frame's ring sums are shared among this many blocks, or one for so many bins. That sets the order of the
# sums, so it does not depend on the batch: a frame's result is the same in any company.
RING_BLOCKS, RING_BLOCK_BINS = 64, 2**15
# The rows past the search that a climb may read: half a warp of them, around a shift that has moved.
CLIMB_MARGIN = WARP // 2 + math.ceil(NEWTON_STEPS * LONGEST_STEP)


class FusedPath:
    """Sides are powers of two. A spectrum is lines, [kx][ky], without the Nyquist column."""

    def __init__(self, settings: Settings, grid: FusedGrid) -> None:
        self._settings, phase_only = settings, settings.method == "phase"
        down, across, search, rings = grid
        self._down, self._across, self._rings = down, across, rings
        self.height, self.width = down.side, across.side
        self.line_bins, self.lines = self.height, self.width // 2
        self._row_blocks = self.height // (2 * across.lines)

        # Frequencies past the band, and rows of the surface past the radius, are never stored.
        band = 1.0 if phase_only else settings.band
        self.coarse_lines = math.ceil(band * self.lines / down.lines) * down.lines
        self._surface = surface = kernels.Surface(phase_only, band, self.coarse_lines, 2 * search.lines)
        self.surface_bins = self.coarse_lines * self.height // (2 if phase_only else 1)
        bands_each_way = settings.radius[0] // surface.band_rows + 1
        self._reach = bands_each_way * surface.band_rows + CLIMB_MARGIN
        self._bands = min(2 * bands_each_way, self.height // surface.band_rows)
        # How many peak keys belong to one row of the surface; 0 if no rival is sought.
        self.row_keys = 0 if phase_only else math.ceil(search.warps / search.lines)
        self.key_count = self._bands * (self.row_keys * surface.band_rows or search.warps)
        self.total_count = self.coarse_lines // down.lines * down.warps
        wanted = max(RING_BLOCKS, self.lines * self.height // RING_BLOCK_BINS)
        self.ring_blocks = min(wanted, self.width // rings.lines) if settings.passes else 0

        self._forward_columns = kernels.forward_columns(down, surface)
        self._correlate_columns = kernels.correlate_columns(down, surface)
        self._search_rows = kernels.search_rows(search, surface)

    def capacity(self, count: int) -> int:
        """How many of `count` frames to work on at once."""
        points = self.height * self.width * (2 if self._settings.passes else 1)
        return min(count, CHUNK_POINTS // points, LONGEST_CHUNK)

    def _rows(self, images: Images, target: int, lines: int) -> Launch:
        reading = kernels.Reading(images.dtype, self._surface.phase_only, images.weighted)
        grid, arguments = (self._row_blocks, images.length, 1), (*images.frames, *images.taper, target, lines)
        return Launch(kernels.forward_rows(self._across, reading), grid, arguments)

    def _column_grid(self, lines: int, frames: int) -> tuple[int, int, int]:
        group = lines if lines * self.height <= CACHED_BINS else math.gcd(lines, GROUP_COLUMNS)
        return group // self._down.lines, frames, lines // group

    def transform(self, images: Images, target: int) -> Steps:
        """Leave the images' whole half spectra at `target`."""
        yield self._rows(images, target, self.lines)
        yield Launch(self._forward_columns, self._column_grid(self.lines, images.length), (target,))

    def compare(self, fixed: Images, moved: Images, records: int, buffers: Buffers) -> Steps:
        """Fill the partial sums with those of each ring, over the two spectra."""
        yield self._rows(fixed, buffers.spectra, self.lines)._replace(branch=1)
        yield self._rows(moved, buffers.second, self.lines)._replace(branch=2)
        arrays = buffers.spectra, buffers.second, records, buffers.partials
        arguments = *arrays, self.width, self._settings.softening
        yield Launch(kernels.sum_rings(self._rings), (self.ring_blocks, moved.length, 1), arguments)

    def correlate(
        self, images: Images, reference: int, search: tuple[int, ...], buffers: Buffers, stride: int = 0
    ) -> Steps:
        """Fill the keys and the totals from the images' cross-power with a weighted spectrum.

        With a `stride`, in bins, each image has its own.
        """
        yield self._rows(images, buffers.spectra, self.coarse_lines)
        arguments = (
            buffers.spectra,
            reference,
            stride,
            buffers.surfaces,
            buffers.totals,
            self._settings.subpixel,
            self._reach,
        )
        yield Launch(self._correlate_columns, self._column_grid(self.coarse_lines, images.length), arguments)
        grid = (self._bands, images.length, 1)
        yield Launch(self._search_rows, grid, (*search, buffers.surfaces, buffers.keys, self.height))

    def climb(self, length: int, records: int, free: tuple[bool, bool], buffers: Buffers) -> Launch | None:
        """The climb of the surfaces that `correlate` left, or None if it takes sweeps of the cross-power."""
        if self._surface.phase_only:  # it fills the whole band, so no few rows determine it
            return None
        layout = (self.height, self.width, self.coarse_lines, self._surface.band_rows)
        return Launch(kernels.CLIMB_ROWS, (1, length, 1), (buffers.surfaces, records, *layout, *free))
