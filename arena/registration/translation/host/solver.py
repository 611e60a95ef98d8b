"""The host's solver: threads over groups of frames, each thread with its own two spectra."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from arena.backends import workers
from arena.layout import Layout, Span, as_ndarray
from arena.registration.translation.host.coarse import CoarsePass
from arena.registration.translation.host.grid import SUM_PIXELS, TRANSFORM_PIXELS, Array, Grid
from arena.registration.translation.host.phase_check import check_phase
from arena.registration.translation.host.refine import RefiningPass
from arena.registration.translation.settings import RECORD, Settings

# Small frames go through NumPy in groups, to share its overhead. Fewer pixels do not pay for a thread.
LEAST_GROUP_PIXELS = 2**17
GROUPS_A_THREAD = 4


class HostSolver:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._grid = grid = Grid(settings)
        self.periods = grid.height, grid.width
        self._coarse, self._refining = CoarsePass(settings, grid), RefiningPass(settings, grid)
        most = SUM_PIXELS if settings.passes else TRANSFORM_PIXELS
        self._least_group, self._largest_group = (
            max(1, pixels // (grid.height * grid.width)) for pixels in (LEAST_GROUP_PIXELS, most)
        )
        self.batch_limit = self._largest_group * GROUPS_A_THREAD * workers.thread_count()

    def reference_layouts(self) -> Sequence[Layout]:
        return [
            Layout.of((self._grid.height, self._coarse.columns), np.complex64),
            *self._settings.kept_images,
        ]

    def batch_layouts(self, count: int) -> Sequence[Layout]:
        share = math.ceil(count / workers.thread_count())
        group = min(max(share, self._least_group), self._largest_group, count)
        threads = min(workers.thread_count(), math.ceil(count / group))
        return [Layout.of((threads, 2, group, *self._grid.ring.shape), np.complex64)]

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
        size = scratch[0].shape[2]
        groups = [slice(start, start + size) for start in range(0, len(pixels), size)]
        ridges = self._coarse.ridges(len(pixels))

        def drain(queue: Iterator[slice], room: Array) -> None:
            with np.errstate(all="ignore"):
                for group in queue:
                    some, found = pixels[group], results[group]
                    work, chosen = room[:, : len(some)], None if near is None else near[group]
                    self._coarse.measure(loader, some, chosen, reference[0], work, ridges.of(group), found)
                    self._follow_up(some, scale, reference, work, found)

        # A frame with holes runs through as NaN, and the pipeline sees that in its record.
        with np.errstate(all="ignore"):
            loader, queue = self._coarse.loader(scale), iter(groups)
            workers.run_all(
                [functools.partial(drain, queue, room) for room in as_ndarray(scratch[0])[: len(groups)]]
            )
            if self._settings.method != "phase":
                results["check"] = self._coarse.lead(ridges)

    def _follow_up(self, frames: Array, scale: float, kept: list[Array], work: Array, records: Array) -> None:
        if self._settings.method == "phase":
            for index, frame in enumerate(frames):
                records["check"][index] = check_phase(kept[1], frame, scale, records["shift"][index])
        for _ in range(self._settings.passes):
            weights = kept[2] if self._settings.weighted else None
            self._refining.run(kept[1], weights, frames, scale, work, records)
