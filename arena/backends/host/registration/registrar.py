"""The host's registrar: threads over groups of frames, each thread with its own two spectra."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from arena.backends import workers
from arena.backends.host.registration.check import check_phase
from arena.backends.host.registration.coarse import CoarsePass
from arena.backends.host.registration.grid import Array, Grid
from arena.backends.host.registration.refine import RefiningPass
from arena.backends.registration import RECORD, Settings
from arena.layout import Layout, Span, as_ndarray

# Small frames go through NumPy together, in groups of about this many pixels, to share its overhead.
GROUP_PIXELS = 2**17
GROUPS_A_THREAD = 4


class HostRegistrar:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._grid = grid = Grid(settings)
        self._coarse, self._refining = CoarsePass(settings, grid), RefiningPass(settings, grid)
        self._group = max(1, GROUP_PIXELS // (grid.height * grid.width))
        self.batch_limit = self._group * GROUPS_A_THREAD * workers.thread_count()

    def reference_layouts(self) -> Sequence[Layout]:
        """The weighted spectrum, then the image and its weights where they are needed."""
        settings = self._settings
        images = 1 + settings.weighted if settings.passes else int(settings.method == "phase")
        spectrum = Layout.of((self._grid.height, self._coarse.columns), np.complex64)
        return [spectrum, *[Layout.of(settings.shape, np.float32)] * images]

    def batch_layouts(self, count: int) -> Sequence[Layout]:
        threads = min(workers.thread_count(), math.ceil(count / self._group))
        return [Layout.of((threads, 2, min(count, self._group), *self._grid.ring.shape), np.complex64)]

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
                as_ndarray(target)[...] = as_ndarray(image)
        with np.errstate(all="ignore"):
            self._coarse.weigh_reference(
                as_ndarray(reference), as_ndarray(scratch[0])[0, 0, :1], as_ndarray(kept[0])
            )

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
        pixels, reference = as_ndarray(frames), [as_ndarray(span) for span in kept]
        near = None if guesses is None else as_ndarray(guesses)
        rows = as_ndarray(records)
        rows[...] = 0
        results = rows.view(RECORD)[:, 0]
        groups = [slice(start, start + self._group) for start in range(0, len(pixels), self._group)]

        def drain(queue: Iterator[slice], work: Array) -> None:
            # A frame with holes runs through as NaN, and the pipeline sees that in its record.
            with np.errstate(all="ignore"):
                for group in queue:
                    chosen = None if near is None else near[group]
                    self._measure_group(pixels[group], scale, chosen, reference, work, results[group])

        queue = iter(groups)
        workers.run_all(
            [functools.partial(drain, queue, work) for work in as_ndarray(scratch[0])[: len(groups)]]
        )

    def _measure_group(
        self,
        frames: Array,
        scale: float,
        guesses: Array | None,
        kept: list[Array],
        work: Array,
        records: Array,
    ) -> None:
        shape = (2, len(frames), self._grid.height, self._coarse.columns)
        narrow = work.reshape(-1)[: math.prod(shape)].reshape(shape)
        self._coarse.measure(frames, scale, guesses, kept[0], narrow, records)
        if self._settings.method == "phase":
            for index, frame in enumerate(frames):
                records["check"][index] = check_phase(kept[1], frame, scale, records["shift"][index])
        for _ in range(self._settings.passes):
            weights = kept[2] if self._settings.weighted else None
            self._refining.run(kept[1], weights, frames, scale, work[:, : len(frames)], records)
