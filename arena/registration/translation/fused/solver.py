"""The estimator as a sequence of hand-written kernels, for 2-D frames on the GPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from arena.backends.protocol import identity
from arena.cache import BoundedCache
from arena.layout import DType, Layout, Span
from arena.registration.translation import settings as rules
from arena.registration.translation.fused import kernels
from arena.registration.translation.fused.fused_path import FusedPath
from arena.registration.translation.fused.kernels import BLOCK, FINE_RINGS, RING_SUMS, RUN_LANES
from arena.registration.translation.fused.replay import Replayer
from arena.registration.translation.fused.steps import Buffers, Images, Launch, Steps
from arena.registration.translation.fused.tiles import WARP, FusedGrid
from arena.registration.translation.weights import coarse_weights

if TYPE_CHECKING:
    from arena.backends.cuda.backend import CudaBackend

# `measure` works through a batch in chunks, so a long batch costs no memory and saves the caller's overhead.
BATCH_PIXELS = 2**28
LONGEST_BATCH = 2**16
# How many lines of a spectrum each group of threads sweeps. It sets the order of the sums, so it does not
# depend on the batch: a frame's result is the same in any company.
LINES_A_RUN = 2
PAST_THE_CORNERS = 2.0  # a radius, in units of pi radians a pixel
BIN_BYTES = 8
MOST_BATCH_SIZES = 32
ANYWHERE = 256  # an address in steps that are only planned, where 0 would mean that an array is absent


def radial_tables(sums: Any, settings: rules.Settings) -> Any:
    """For `weigh_reference`, from the partial sums of `sum_powers`, which are NumPy's or traced."""
    rings = sums.sum(axis=2, dtype=float)
    return coarse_weights(settings, rings[..., 0], rings[..., 1])


class FusedSolver:
    def __init__(self, backend: CudaBackend, settings: rules.Settings, grid: FusedGrid) -> None:
        self._backend, self._settings = backend, settings
        self._path = path = FusedPath(settings, grid)
        self._replayer, self._loaded = Replayer(backend.kernels), False
        self._expected: set[DType] = set()
        self._layouts = BoundedCache(MOST_BATCH_SIZES)
        pixels = math.prod(settings.shape)
        self.batch_limit = min(max(BATCH_PIXELS // pixels, 1), LONGEST_BATCH)

        self._phase_only = settings.method == "phase"
        self.periods = (path.height, path.width)
        self._filled = pixels / (path.height * path.width)
        self._free = (settings.radius[0] > 0, settings.radius[1] > 0)
        self._bins, self._coarse_bins = path.lines * path.line_bins, path.coarse_lines * path.line_bins
        self._band = PAST_THE_CORNERS if self._phase_only else settings.band
        swept_lines = path.lines
        self._power_blocks = math.ceil(swept_lines / (LINES_A_RUN * BLOCK // RUN_LANES))
        self._surface_blocks = math.ceil(min(self._band, 1) * swept_lines / (LINES_A_RUN * BLOCK // WARP))

    def expect(self, dtype: DType) -> None:
        if dtype not in self._expected:
            self._backend.kernels.expect(step.kernel.source for step in self._planned(dtype))
            self._expected.add(dtype)

    def _planned(self, dtype: DType) -> Steps:
        """Steps with all the sources that a reference and frames of `dtype` need. They must not be run."""
        frame = Span(ANYWHERE, Layout.of((1, *self._settings.shape), dtype))
        kept = [Span(ANYWHERE, layout) for layout in self.reference_layouts()]
        buffers = self._buffers([Span(ANYWHERE, layout) for layout in self.batch_layouts(1)])
        yield from self._reference_transform(ANYWHERE, buffers)
        yield self._weighing(buffers, ANYWHERE, kept[0])
        yield from self._steps(frame, 1.0, None, kept, buffers, frame)

    def reference_layouts(self) -> Sequence[Layout]:
        """The weighted spectrum, then the image and its weights, where they are needed."""
        settings = self._settings
        images = 1 + settings.weighted if settings.passes else int(self._phase_only)
        return [
            Layout.of((self._coarse_bins,), np.complex64),
            *[Layout.of(settings.shape, np.float32)] * images,
        ]

    def batch_layouts(self, count: int, guessing: bool = False) -> Sequence[Layout]:
        capacity = self._path.capacity(max(count, 1))
        return self._layouts.get(capacity, lambda: self._scratch_layouts(capacity))

    def _scratch_layouts(self, capacity: int) -> Sequence[Layout]:
        path, settings = self._path, self._settings
        bins = max(self._bins * (2 if settings.passes else 1), self._coarse_bins + path.surface_bins)
        sums = max(
            self._powers(1).size,
            FINE_RINGS * path.ring_blocks * RING_SUMS,
            self._surface_blocks * kernels.SURFACE_SUMS,
            rules.RADIAL_STEPS,
        )
        return [
            Layout.of((capacity, bins), np.complex64),
            Layout.of((capacity, path.key_count), np.uint64),
            Layout.of((capacity, path.total_count, 2), np.float32),
            Layout.of((capacity, sums), np.float32),
        ]

    def _buffers(self, scratch: Sequence[Span]) -> Buffers:
        spectra, keys, totals, partials = scratch
        start, capacity = spectra.address, len(spectra)
        surfaces = start + capacity * self._coarse_bins * BIN_BYTES
        second = start + capacity * self._bins * BIN_BYTES
        return Buffers(start, surfaces, second, keys.address, totals.address, partials.address, capacity)

    def set_reference(
        self,
        reference: Span,
        weights: Span | None,
        kept: Sequence[Span],
        scratch: Sequence[Span],
        stream: Any,
    ) -> None:
        for target, image in zip(kept[1:], (reference, weights), strict=False):
            if image is not None:
                self._backend.map(identity, target, image, stream=stream)
        buffers = self._buffers(scratch)
        if not self._loaded:  # side by side, even if nobody has called `expect`
            self._replayer.load(self._planned(reference.dtype))
            self._loaded = True
        self._replayer.run(self._reference_transform(reference.address, buffers), stream)
        table = 0 if self._phase_only else self._make_table(buffers, stream)
        self._replayer.run([self._weighing(buffers, table, kept[0])], stream)

    def _reference_transform(self, reference: int, buffers: Buffers) -> Steps:
        frames = (reference, 0, 1.0, *self._settings.shape)
        images = Images(1, np.dtype(np.float32), frames, (0, 0, rules.COARSE_TAPER, 0))
        return self._path.transform(images, buffers.spectra)

    def _weighing(self, buffers: Buffers, table: int, target: Span) -> Launch:
        arguments = (buffers.spectra, table, target.address, *self.periods, self._settings.softening, 0)
        return Launch(kernels.WEIGH_REFERENCE, (self._path.coarse_lines, 1, 1), arguments)

    def _make_table(self, buffers: Buffers, stream: Any) -> int:
        """The address of the radial weights for the spectrum in the scratch. This waits for the device."""
        self._replayer.run([self._sum_powers(buffers, 1)], stream)
        sums = np.empty(self._powers(1).shape, np.float32)
        self._backend.download(sums, Span(buffers.partials, self._powers(1)), stream)
        with np.errstate(all="ignore"):
            (table,) = radial_tables(sums, self._settings)
        self._backend.upload(Span(buffers.partials, Layout.of(table.shape, table.dtype)), table, stream)
        return buffers.partials

    def measure(
        self,
        frames: Span,
        scale: float,
        guesses: Span | None,
        kept: Sequence[Span],
        scratch: Sequence[Span],
        records: Span,
        stream: Any,
    ) -> None:
        buffers = self._buffers(scratch)
        steps = self._steps(frames, scale, guesses, kept, buffers, records)
        # Several chunks hide their own launches.
        if guesses is not None or not 0 < len(frames) <= buffers.capacity:
            return self._replayer.run(steps, stream)
        addresses = [span.address for span in (records, *kept, *scratch)]
        key = (frames.layout, scale, buffers.capacity, *addresses)
        self._replayer.repeat(key, steps, frames.address, stream)

    def _steps(
        self,
        frames: Span,
        scale: float,
        guesses: Span | None,
        kept: Sequence[Span],
        buffers: Buffers,
        records: Span,
    ) -> Steps:
        settings, stride = self._settings, frames.strides[0]
        for first in range(0, len(frames), buffers.capacity):
            pixels = (
                frames.address + first * stride,
                stride // frames.dtype.itemsize,
                scale,
                *settings.shape,
            )
            length = min(buffers.capacity, len(frames) - first)
            images = Images(length, frames.dtype, pixels, (0, 0, rules.COARSE_TAPER, 0))
            near = 0 if guesses is None else guesses.address + first * guesses.strides[0]
            results = records.address + first * records.strides[0]
            yield from self._coarse_pass(images, near, kept, buffers, results)
            for _ in range(settings.passes):
                fixed = images._replace(
                    dtype=kept[1].dtype, frames=(kept[1].address, 0, 1.0, *settings.shape)
                )
                weights = kept[2].address if settings.weighted else 0
                yield from self._refining_pass(fixed, images, weights, buffers, results)

    def _coarse_pass(
        self,
        images: Images,
        guesses: int,
        kept: Sequence[Span],
        buffers: Buffers,
        records: int,
        stride: int = 0,
    ) -> Steps:
        path, each_frame = self._path, (1, images.length, 1)
        yield from path.correlate(images, kept[0].address, (guesses, *self._settings.radius), buffers, stride)
        rivals = (path.row_keys, self._settings.rival_distance, *self._settings.shape)
        counts = (path.key_count, path.total_count, *self.periods, *rivals, self._filled)
        yield Launch(kernels.RECORD_PEAK, each_frame, (buffers.keys, buffers.totals, records, *counts))
        if self._settings.subpixel:
            yield from self._climb(images.length, buffers, records)
        if self._phase_only:
            yield Launch(
                kernels.check_phase(images.dtype), each_frame, (*images.frames, kept[1].address, records)
            )

    def _climb(self, length: int, buffers: Buffers, records: int) -> Steps:
        if shortcut := self._path.climb(length, records, self._free, buffers):
            yield shortcut
            return
        blocks = self._surface_blocks
        arguments = (buffers.spectra, self._coarse_bins, records, buffers.partials, *self.periods, self._band)
        for _ in range(rules.NEWTON_STEPS):
            yield Launch(kernels.SUM_SURFACE, (blocks, length, 1), arguments)
            yield Launch(
                kernels.CLIMB_SURFACE, (1, length, 1), (buffers.partials, records, blocks, *self._free)
            )

    def _refining_pass(
        self, references: Images, images: Images, weights: int, buffers: Buffers, records: int
    ) -> Steps:
        length, taper = images.length, (records, weights, rules.FINE_TAPER)
        fixed, moved = references._replace(taper=(*taper, 1)), images._replace(taper=(*taper, -1))
        yield from self._path.compare(fixed, moved, records, buffers)
        arguments = (buffers.partials, records, self._path.ring_blocks, *self._free, self._filled)
        yield Launch(kernels.CLIMB_RINGS, (1, length, 1), arguments)

    def _powers(self, length: int) -> Layout:
        return Layout.of((length, rules.RINGS, self._power_blocks, 2), np.float32)

    def _sum_powers(self, buffers: Buffers, length: int) -> Launch:
        arguments = (buffers.spectra, buffers.partials, *self.periods, self._settings.softening)
        return Launch(kernels.SUM_POWERS, (self._power_blocks, rules.RINGS, length), arguments)
