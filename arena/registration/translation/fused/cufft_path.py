"""Transforms of any size, on cuFFT."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from arena.backends.protocol import Plan, PlanKey
from arena.layout import Layout, Span
from arena.registration.translation.fused import kernels
from arena.registration.translation.fused.kernels import BLOCK, STRIP_ROWS
from arena.registration.translation.fused.steps import Buffers, Images, Launch, Steps, Transform
from arena.registration.translation.fused.tiles import WARP
from arena.registration.translation.settings import Settings

CHUNK_POINTS = 2**25
LONGEST_CHUNK = 2**14  # frames, which are an axis of a launch's grid
ROWS_A_BLOCK = 8
FLOAT32 = np.dtype(np.float32)


class CufftPath:
    """A `Path` whose spectra are [ky][kx], made in place. Batches are powers of two, for few plans."""

    transposed = False

    def __init__(
        self, make_plan: Callable[[PlanKey], Plan], settings: Settings, size: tuple[int, int] | None = None
    ) -> None:
        self._make_plan, self._settings, self._phase_only = make_plan, settings, settings.method == "phase"
        self.height, self.width = size or settings.fast_grid
        self.line_bins = self.width // 2 + 1
        self.lines = self.coarse_lines = self.height
        self.surface_bins = self.lines * self.line_bins if settings.subpixel else 0
        self._blocks = math.ceil(self.height / ROWS_A_BLOCK)
        self.key_count, self.row_keys = self.height, int(not self._phase_only)
        self.total_count = self._blocks * BLOCK // WARP
        self._plans: dict[tuple[int, bool], Plan] = {}

    def capacity(self, count: int) -> int:
        most = min(count, max(CHUNK_POINTS // (self.height * self.width), 1), LONGEST_CHUNK)
        return 1 << (most.bit_length() - 1)

    def work_layouts(self, capacity: int) -> Sequence[Layout]:
        areas = [self._plan(capacity, inverse).work for inverse in (False, True)]
        return [max(areas, key=lambda area: area.nbytes)]

    def _plan(self, batch: int, inverse: bool) -> Plan:
        if (batch, inverse) not in self._plans:
            key = PlanKey((self.height, self.width), FLOAT32, batch, inverse, in_place=True)
            self._plans.setdefault((batch, inverse), self._make_plan(key))
        return self._plans[batch, inverse]

    def _fft(self, count: int, address: int, buffers: Buffers, *, inverse: bool) -> Transform:
        """A transform of at least `count` images. What lies in the scratch behind them comes to no harm."""
        (work,) = buffers.work
        batch = 1 << (count - 1).bit_length()
        if self._plan(batch, inverse).work.nbytes > work.nbytes:
            batch = buffers.capacity
        images = Span(address, Layout.padded((batch, self.height, self.width), FLOAT32))
        source, target = (images.half_spectrum(), images) if inverse else (images, images.half_spectrum())
        return Transform(self._plan(batch, inverse), source, target, work)

    def transform(self, images: Images, target: int, buffers: Buffers) -> Steps:
        pitch = 2 * self.line_bins
        strips = math.ceil(self.height / STRIP_ROWS) * pitch
        yield Launch(
            kernels.load_frames(kernels.Reading.of(self._settings, images.dtype, images.weighted)),
            (math.ceil(strips / BLOCK), images.length, 1),
            (*images.frames, *images.taper, target, self.height, pitch),
        )
        yield self._fft(images.length, target, buffers, inverse=False)

    def correlate(
        self, images: Images, reference: int, search: tuple[int, int, int], buffers: Buffers
    ) -> Steps:
        grid, spectra = (self._blocks, images.length, 1), buffers.spectra
        yield from self.transform(images, spectra, buffers)
        surfaces = buffers.surfaces if self.surface_bins else spectra
        shape = (self.height, self.line_bins, self._phase_only)
        yield Launch(kernels.CROSS_SPECTRA, grid, (spectra, reference, surfaces, buffers.totals, *shape))
        yield self._fft(images.length, surfaces, buffers, inverse=True)
        grid = (math.ceil(self.height * WARP / BLOCK), images.length, 1)
        yield Launch(
            kernels.SEARCH_SURFACES, grid, (*search, surfaces, buffers.keys, self.height, self.width)
        )

    def climb(self, length: int, records: int, free: tuple[bool, bool], buffers: Buffers) -> None:
        return None
