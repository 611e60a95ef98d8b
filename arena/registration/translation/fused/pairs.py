"""The fused kernels for frames that each have a reference of their own, with any method but "phase"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from arena.compiled.function import compile
from arena.compiled.programs import Program
from arena.layout import Layout, Span
from arena.registration.translation import settings as rules
from arena.registration.translation.fused import kernels
from arena.registration.translation.fused.solver import FusedSolver, radial_tables
from arena.registration.translation.fused.steps import Images, Launch
from arena.registration.translation.fused.tiles import fused_grid
from arena.runtime.call import Call

if TYPE_CHECKING:
    from arena.backends.cuda.backend import CudaBackend

_radial_tables = compile(radial_tables)


class FusedPairs(FusedSolver):
    @classmethod
    def of(cls, call: Call, settings: rules.Settings) -> FusedPairs | None:
        """None where it does not serve. Keep it no longer than the call."""
        if call.backend.name != "cuda" or settings.method == "phase":
            return None
        backend = cast("CudaBackend", call.backend)
        grid = fused_grid(settings, backend.kernels.limits)
        return (
            None if grid is None else call.cached(("pairs", settings), lambda: cls(backend, settings, grid))
        )

    def most_pairs(self, count: int) -> int:
        """A power of two, so that few sizes are compiled."""
        return 1 << self._path.capacity(2 * count - 1).bit_length() - 1

    def pair_layouts(self, call: Call, capacity: int) -> list[Layout]:
        tables = self._tables(call, capacity)
        weighted = Layout.of((capacity, self._coarse_bins), np.complex64)
        return [weighted, *tables.results, tables.scratch, *self.batch_layouts(capacity)]

    def measure_pairs(
        self, call: Call, references: Span, frames: Span, scale: float, scratch: Sequence[Span], records: Span
    ) -> None:
        """As `measure`, for as many pairs as `scratch` has room for. `scale` serves both sides."""
        (weighted, tables, work, *rest), length = scratch, len(frames)
        buffers, path = self._buffers(rest), self._path
        fixed, moved = (self._images(each, scale) for each in (references, frames))
        sums = self._sum_powers(buffers, length)
        self._replayer.run([*path.transform(fixed, buffers.spectra), sums], call.stream)
        self._tables(call, len(tables)).run(work, Span(buffers.partials, self._powers(len(tables))), tables)
        spectra = buffers.spectra, tables.address, weighted.address
        arguments = *spectra, *self.periods, self._settings.softening, tables.shape[1]
        steps = [Launch(kernels.WEIGH_REFERENCE, (path.coarse_lines, length, 1), arguments)]
        steps += self._coarse_pass(moved, 0, [weighted], buffers, records.address, self._coarse_bins)
        for _ in range(self._settings.passes):
            steps += self._refining_pass(fixed, moved, 0, buffers, records.address)
        self._replayer.run(steps, call.stream)

    def _images(self, frames: Span, scale: float) -> Images:
        pixels = frames.address, frames.strides[0] // frames.dtype.itemsize, scale, *self._settings.shape
        return Images(len(frames), frames.dtype, pixels, (0, 0, rules.COARSE_TAPER, 0))

    def _tables(self, call: Call, capacity: int) -> Program:
        return Program(call, _radial_tables, self._powers(capacity), settings=self._settings)
