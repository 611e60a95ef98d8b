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
from arena.pipelines.registration._judging import Judge
from arena.pipelines.registration._options import Options
from arena.pipelines.registration._packing import Packing

Records = NDArray[np.float32]

# Float32 is safe for frames whose scale is within about this factor of the reference's.
SCALE_RANGE = 1e5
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
        self.kept = Packing(mask, *guide, *call.registrar(self.settings).reference_layouts())
        self._largest_mass = SCALE_RANGE * math.prod(options.shape) ** (1.5 * (options.method == "phase"))

    def reference_spans(self, kept: Span) -> list[Span]:
        """The registrar's part of `kept`."""
        return self.kept.spans(kept)[3:]

    def is_sound(self, mass: Any) -> Any:
        """False for the mass of a frame that has holes, or a scale far from the reference's."""
        return (mass > 1 / SCALE_RANGE) & (mass < self._largest_mass)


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
        mask, guiding_image, guiding, *buffers = estimator.kept.spans(kept)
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
    """Measures batches against a prepared reference."""

    def __init__(self, call: Call, estimator: Estimator, kept: Span, scratch: list[Any]) -> None:
        self._call, self._estimator, self._scratch = call, estimator, scratch
        self._registrar = call.registrar(estimator.settings)
        self._mask, self._guiding_image, self._guiding, *self._kept = estimator.kept.spans(kept)

    def load_mask(self) -> None:
        """For `fill` before any reference has been prepared."""
        if (mask := self._estimator.options.mask) is not None:
            self._call.load(self._mask, mask)

    def set_up(self, guide: Guide, block: Span) -> None:
        guide.set_up(block, self._guiding_image, self._guiding)

    def measure(self, frames: Span, scale: float, records: Span, guesses: Span | None = None) -> None:
        self._registrar.measure(frames, scale, guesses, self._kept, self._scratch, records, self._call.stream)

    def fill(self, cleaner: Cleaner, block: Span, frames: Span) -> Span:
        return cleaner.fill(block, frames, self._mask, despike=self._estimator.options.despike)

    def measure_cleaned(
        self, cleaner: Cleaner, block: Span, frames: Span, records: Span, guide: Guide | None
    ) -> None:
        """Measure frames whatever their holes and scale."""
        standard, _ = cleaner.standardise(block, self.fill(cleaner, block, frames))
        self.measure(
            standard, 1.0, records, None if guide is None else guide.guess(frames, standard, self._mask)
        )
