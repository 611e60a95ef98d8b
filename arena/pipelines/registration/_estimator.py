"""A registration's measuring, inside a call: preparing a reference, and turning batches into records."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.registration import RECORD, RECORD_FLOATS
from arena.core.call import Call
from arena.layout import DType, Layout, Span
from arena.pipelines.registration._cleaning import Cleaner, gap_value, has_value
from arena.pipelines.registration._guiding import MANY_HOLES, Guide
from arena.pipelines.registration._holes import weights_around
from arena.pipelines.registration._judging import COLUMNS, Judge, Verdicts
from arena.pipelines.registration._options import Options
from arena.pipelines.registration._packing import Packing

_FLOAT32 = np.dtype(np.float32)


def records_layout(count: int) -> Layout:
    return Layout((count, RECORD_FLOATS), _FLOAT32, (RECORD.itemsize, _FLOAT32.itemsize))


class _Kept(NamedTuple):
    """What a reference keeps in the arena. The three images are None where they are not needed."""

    columns: Span
    mask: Any
    guiding_image: Any
    guiding: Any
    registrar: list[Span]


class Estimator:
    """What follows from the options and the reference's holes. It holds nothing of a back end's."""

    def __init__(self, call: Call, options: Options, holes: NDArray[np.bool_] | None) -> None:
        self.options = options
        # Else frames are measured as they are, and only those whose records show trouble are cleaned.
        self.cleans_all = options.mask is not None or options.despike
        self.has_holes = self.cleans_all or holes is not None
        self.weights: NDArray[np.float32] | None = None
        # The reference's good pixels, if a frame that comes out invalid deserves a guide.
        self.guiding: NDArray[np.bool_] | None = None
        known = [good for good in (options.mask, None if holes is None else ~holes) if good is not None]
        filled = self._allow_for_holes(np.all(known, axis=0)) if known else 0.0
        self.settings = options.settings(weighted=self.weights is not None)
        self.judge = Judge(self.settings, options.limits, filled)

        images = (options.mask, bool), (self.guiding, np.float32), (self.guiding, bool)
        self.kept = Packing(
            Layout.of((len(COLUMNS),), np.uint8),
            *(None if reason is None else Layout.of(options.shape, dtype) for reason, dtype in images),
            *call.registrar(self.settings).reference_layouts(),
        )

    def _allow_for_holes(self, good: NDArray[np.bool_]) -> float:
        """Choose the weights and the guide. Return the share of the pixels in use that are filled holes."""
        share = 1 - float(good.mean())
        if MANY_HOLES < share < 1:
            self.guiding = good
        if self.options.refines(share):
            self.weights = weights_around(good)
        return share if self.weights is None else float(self.weights[~good].sum() / self.weights.sum())

    def unpack(self, kept: Span) -> _Kept:
        columns, mask, guiding_image, guiding, *registrar = self.kept.spans(kept)
        return _Kept(columns, mask, guiding_image, guiding, registrar)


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
        parts = estimator.unpack(kept)
        uploads = (parts.mask, options.mask), (weights, estimator.weights), (parts.guiding, estimator.guiding)
        for target, values in (*uploads, (parts.columns, np.array(COLUMNS))):
            if values is not None:
                call.load(target, values)
        if self._filling:
            image = self._cleaner.fill(cleaning, image, parts.mask, despike=options.despike)
        standard, deviations = self._cleaner.standardise(cleaning, image)
        if parts.guiding_image is not None:
            call.store(parts.guiding_image, standard[0])
        registrar = call.registrar(estimator.settings)
        registrar.set_reference(standard[0], weights, parts.registrar, scratch, call.stream)
        deviation = call.get(deviations).item() / standard.size
        return 1 / deviation if 0 < deviation < math.inf else 1.0


class Meter:
    """Measures batches against a prepared reference. It holds only addresses, so it may outlive a call."""

    def __init__(self, estimator: Estimator, kept: Span, scratch: list[Any]) -> None:
        self._estimator, self._kept, self._scratch = estimator, estimator.unpack(kept), scratch

    def load_mask(self, call: Call) -> None:
        """For `fill` before any reference has been prepared."""
        if (mask := self._estimator.options.mask) is not None:
            call.load(self._kept.mask, mask)

    def set_up(self, guide: Guide, block: Span) -> None:
        guide.set_up(block, self._kept.guiding_image, self._kept.guiding)

    def fill(self, cleaner: Cleaner, block: Span, frames: Span) -> Span:
        return cleaner.fill(block, frames, self._kept.mask, despike=self._estimator.options.despike)

    def mark_known(self, call: Call, known: Span, frames: Span) -> None:
        mask = np.True_ if self._kept.mask is None else self._kept.mask
        call.map(has_value, known, frames, gap_value(frames.dtype), mask)

    def guess(self, guide: Guide, raw: Span, cleaned: Span) -> Span:
        return guide.guess(raw, cleaned, self._kept.mask)

    def measure(
        self, call: Call, frames: Span, scale: float, records: Span, guesses: Span | None = None
    ) -> None:
        registrar = call.registrar(self._estimator.settings)
        registrar.measure(frames, scale, guesses, self._kept.registrar, self._scratch, records, call.stream)

    def judge(self, call: Call, records: Span, work: Span) -> Verdicts:
        return self._estimator.judge.rows(call, records, self._kept.columns, work)
