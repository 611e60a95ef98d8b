"""Whole-pixel guesses from Padfield's masked correlation, for frames with much missing.

Filling holes serves while the good parts of two frames mostly overlap. Past that the ordinary peak sinks
among those of the holes' edges, while a correlation that is normalised over each shift's overlap holds.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from arena.layout import Layout, Span
from arena.registration.bad_pixels import gap_value, has_value
from arena.registration.packing import Packing
from arena.registration.translation.settings import Settings
from arena.runtime.call import Call
from arena.signal.checks import Reductions
from arena.signal.masked import MaskedCorrelation
from arena.signal.peaks import PeakFinder

# The share of a reference that must be holes.
MANY_HOLES = 0.1
# Shifts are tried where at least this share of the good pixels overlap.
OVERLAP_RATIO = 0.1


class MaskedGuess:
    """Guesses for up to `count` frames, in a block of `layout`. It waits for the device after each."""

    def __init__(self, call: Call, settings: Settings, count: int) -> None:
        self._call, self._radius, shape = call, np.array(settings.radius), settings.shape
        self._correlation = MaskedCorrelation(call, shape, shape, np.dtype(np.float32), settings.radius)
        self._reductions = Reductions(call)
        self._finder = PeakFinder(call, self._reductions, self._correlation.shape)
        self._packing = Packing(
            Layout.of((count, 2), np.int32),
            Layout.of(shape, bool),
            self._reductions.layout,
            self._finder.layout,
            *self._correlation.layouts,
        )
        self.layout = self._packing.layout

    def set_up(self, block: Span, reference: Span, good: Span) -> None:
        self._guesses, self._good, reductions, finder, *scratch = self._packing.spans(block)
        self._reductions.use(reductions)
        self._finder.use(finder)
        self._correlation.use(scratch)
        self._correlation.set_first(reference, good)

    def guess(self, raw: Span, cleaned: Span, mask: Any) -> Span:
        """int32 (n, 2). The `raw` frames say where each one's own holes are."""
        guesses = np.zeros((len(raw), 2), int)
        for index in range(len(raw)):
            self._call.map(
                has_value, self._good, raw[index], gap_value(raw.dtype), np.True_ if mask is None else mask
            )
            surface = self._correlation.run(cleaned[index], self._good, OVERLAP_RATIO)
            self._call.map(np.maximum, surface, surface, 0.0)
            if (place := self._finder.first_strongest(surface)) is not None:
                guesses[index] = np.subtract(place, self._correlation.origin)
        target: Span = self._guesses[: len(raw)]
        self._call.load(target, np.clip(guesses, -self._radius, self._radius))
        return target
