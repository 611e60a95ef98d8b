"""Whole-pixel guesses from Padfield's masked correlation, for frames with much missing.

Filling holes serves while the good parts of two frames mostly overlap. Past that the ordinary peak sinks
among those of the holes' edges, while a correlation that is normalised over each shift's overlap holds.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import arena.numpy as xp
from arena.compiled.function import compile
from arena.compiled.programs import Program, shared_scratch
from arena.layout import Layout, Span
from arena.registration.bad_pixels import gap_value, has_value
from arena.registration.packing import Packing
from arena.registration.translation.settings import Settings
from arena.runtime.call import Call
from arena.signal.masked import masked_correlation, masked_spectra, shifts_within
from arena.signal.modes import Geometry

# The share of a reference that must be holes.
MANY_HOLES = 0.1
# Shifts are tried where at least this share of the good pixels overlap.
OVERLAP_RATIO = 0.1


@compile
def _best_place(mask: Any, values: Any, squares: Any, image: Any, good: Any, geometry: Geometry) -> Any:
    surface = masked_correlation((mask, values, squares), image, good, OVERLAP_RATIO, geometry)
    return xp.maximum(surface, 0).argmax()


class MaskedGuess:
    """Guesses for up to `count` frames, in a block of `layout`. It waits for the device after each."""

    def __init__(self, call: Call, settings: Settings, count: int) -> None:
        self._call, self._radius, shape = call, np.array(settings.radius), settings.shape
        self._geometry, self._origin = shifts_within(shape, shape, settings.radius)
        frame = Layout.of(shape, np.float32), Layout.of(shape, bool)
        self._prepare = Program(call, masked_spectra, *frame, geometry=self._geometry)
        self._search = Program(call, _best_place, *self._prepare.results, *frame, geometry=self._geometry)
        self._packing = Packing(
            Layout.of((count, len(shape)), np.int32),
            shared_scratch(self._prepare, self._search),
            *frame,
            *self._search.results,
            *self._prepare.results,
        )
        self.layout = self._packing.layout

    def set_up(self, block: Span, reference: Span, good: Span) -> None:
        spans = self._packing.spans(block)
        self._guesses, self._scratch, self._image, self._good, self._place, *self._spectra = spans
        self._call.load(self._image, reference)
        self._call.load(self._good, good)
        self._prepare.run(self._scratch, self._image, self._good, *self._spectra)

    def guess(self, raw: Span, cleaned: Span, mask: Any) -> Span:
        """int32 (n, axes). The `raw` frames say where each one's own holes are."""
        guesses = np.zeros((len(raw), len(self._radius)), int)
        for index in range(len(raw)):
            self._call.map(
                has_value, self._good, raw[index], gap_value(raw.dtype), np.True_ if mask is None else mask
            )
            self._call.load(self._image, cleaned[index])
            self._search.run(self._scratch, *self._spectra, self._image, self._good, self._place)
            place = np.unravel_index(self._call.get(self._place), self._geometry.out_shape)
            guesses[index] = np.subtract(place, self._origin)
        target: Span = self._guesses[: len(raw)]
        self._call.load(target, np.clip(guesses, -self._radius, self._radius))
        return target
