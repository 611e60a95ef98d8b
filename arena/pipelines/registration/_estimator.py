"""A registration's measuring, inside a call: preparing a reference, and turning batches into records."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.registration import RECORD, RECORD_FLOATS
from arena.core.call import Call
from arena.layout import DType, Layout, Span
from arena.pipelines.registration._cleaning import Cleaner
from arena.pipelines.registration._guiding import MANY_HOLES, Guide
from arena.pipelines.registration._holes import weights_around
from arena.pipelines.registration._judging import COLUMNS, Judge, Verdicts
from arena.pipelines.registration._options import Options
from arena.pipelines.registration._packing import Packing

_FLOAT32 = np.dtype(np.float32)


def records_layout(count: int) -> Layout:
    return Layout((count, RECORD_FLOATS), _FLOAT32, (RECORD.itemsize, _FLOAT32.itemsize))


class Estimator:
    """What follows from the options and the reference's holes. It holds nothing of a back end's."""

    def __init__(self, call: Call, options: Options, holes: NDArray[np.bool_] | None) -> None:
        self.options = options
        good = options.mask if holes is None else ~holes if options.mask is None else options.mask & ~holes
        self.has_holes = good is not None or options.despike
        self.weights = None
        hole_share = 0 if good is None else 1 - np.count_nonzero(good) / good.size
        if good is not None and options.refines(hole_share):
            self.weights = weights_around(good)
        self.settings = options.settings(weighted=self.weights is not None)
        filled = (
            hole_share
            if good is None or self.weights is None
            else self.weights[~good].sum() / self.weights.sum()
        )
        self.judge = Judge(self.settings, options.limits, float(filled))
        # Else frames are measured as they are, and only those whose records show trouble are cleaned.
        self.cleans_all = options.mask is not None or options.despike
        mask = None if options.mask is None else Layout.of(options.shape, bool)
        # The reference's good pixels, if a frame that comes out invalid deserves a guide.
        self.guiding = good if MANY_HOLES < hole_share < 1 else None
        guide = (
            None if self.guiding is None else Layout.of(options.shape, dtype) for dtype in (np.float32, bool)
        )
        self.kept = Packing(
            Layout.of((len(COLUMNS),), np.uint8),
            mask,
            *guide,
            *call.registrar(self.settings).reference_layouts(),
        )


class Preparation:
    """Turns an image into a reference, in a block of `layout`."""

    def __init__(self, call: Call, estimator: Estimator, dtype: DType, *, filling: bool) -> None:
        self._call, self._estimator, self._filling = call, estimator, filling
        shape = estimator.options.shape
        self._cleaner = Cleaner(call, shape, dtype, 1, filling=filling)
        weights = None if estimator.weights is None else Layout.of(shape, np.float32)
        self._packing = Packing(self._cleaner.layout, weights)
        self.layout = self._packing.layout

    def run(self, block: Span, image: Span, kept: Span, scratch: list[Span]) -> float:
        """Fill `kept` from `image`, (1, rows, columns). Return the scale for frames that are like it."""
        call, estimator, options = self._call, self._estimator, self._estimator.options
        cleaning, weights = self._packing.spans(block)
        columns, mask, guiding_image, guiding, *buffers = estimator.kept.spans(kept)
        call.load(columns, np.array(COLUMNS))
        for target, values in (
            (mask, options.mask),
            (weights, estimator.weights),
            (guiding, estimator.guiding),
        ):
            if values is not None:
                call.load(target, values)
        if self._filling:
            image = self._cleaner.fill(cleaning, image, mask, despike=options.despike)
        standard, deviations = self._cleaner.standardise(cleaning, image)
        if guiding_image is not None:
            call.store(guiding_image, standard[0])
        call.registrar(estimator.settings).set_reference(standard[0], weights, buffers, scratch, call.stream)
        deviation = call.get(deviations).item() / standard.size
        return 1 / deviation if 0 < deviation < math.inf else 1.0


class Meter:
    """Measures batches against a prepared reference. It holds only addresses, so it may outlive a call."""

    def __init__(self, estimator: Estimator, kept: Span, scratch: list[Any]) -> None:
        self._estimator, self._scratch = estimator, scratch
        self._columns, self._mask, self._guiding_image, self._guiding, *self._kept = estimator.kept.spans(
            kept
        )

    def load_mask(self, call: Call) -> None:
        """For `fill` before any reference has been prepared."""
        if (mask := self._estimator.options.mask) is not None:
            call.load(self._mask, mask)

    def set_up(self, guide: Guide, block: Span) -> None:
        guide.set_up(block, self._guiding_image, self._guiding)

    def fill(self, cleaner: Cleaner, block: Span, frames: Span) -> Span:
        return cleaner.fill(block, frames, self._mask, despike=self._estimator.options.despike)

    def guess(self, guide: Guide, raw: Span, cleaned: Span) -> Span:
        return guide.guess(raw, cleaned, self._mask)

    def measure(
        self, call: Call, frames: Span, scale: float, records: Span, guesses: Span | None = None
    ) -> None:
        registrar = call.registrar(self._estimator.settings)
        registrar.measure(frames, scale, guesses, self._kept, self._scratch, records, call.stream)

    def judge(self, call: Call, records: Span, work: Span) -> Verdicts:
        return self._estimator.judge.rows(call, records, self._columns, work)
