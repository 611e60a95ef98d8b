"""A registration's measuring, inside a call: preparing a reference, and turning batches into records."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.layout import DType, Layout, Span
from arena.registration.options import Options
from arena.registration.packing import Packing
from arena.registration.preprocessing import Preprocessor, summed_part
from arena.registration.translation.fused.filler import Filler
from arena.registration.translation.holes import weights_around
from arena.registration.translation.masked_guess import MANY_HOLES, MaskedGuess
from arena.registration.translation.solver import solver_for
from arena.registration.translation.validity import Estimates, Validator, estimates_layout
from arena.registration.translation.wraps import WrapCheck
from arena.runtime.call import Call


class _Kept(NamedTuple):
    """What a reference keeps in the arena. The three images are None where they are not needed."""

    columns: Span
    mask: Any
    guess_image: Any
    guess_mask: Any
    solver: list[Span]


class Estimator:
    """What follows from the options and the reference's holes. It holds nothing of a back end's."""

    def __init__(self, call: Call, options: Options, holes: NDArray[np.bool_] | None) -> None:
        self.options, self.holes = options, holes
        # Else frames are measured as they are, and only those whose records show trouble are cleaned.
        self.cleans_all = options.mask is not None or options.despike
        self.has_holes = self.cleans_all or holes is not None
        self.weights: NDArray[np.float32] | None = None
        # The reference's good pixels, if a frame that comes out invalid deserves a masked guess.
        self.guess_mask: NDArray[np.bool_] | None = None
        known = [good for good in (options.mask, None if holes is None else ~holes) if good is not None]
        filled = self._allow_for_holes(np.all(known, axis=0)) if known else 0.0
        self.settings = options.settings(weighted=self.weights is not None)
        solver = solver_for(call, self.settings)
        self.validator = Validator(self.settings, options.trusted_limits(solver.periods), filled)
        self.wraps = None if self.settings.passes else WrapCheck(self.settings, solver.periods)

        images = (options.mask, bool), (self.guess_mask, np.float32), (self.guess_mask, bool)
        self.kept = Packing(
            Layout.of(estimates_layout(1, len(options.shape)).shape[1:], np.uint8),
            *(None if reason is None else Layout.of(options.shape, dtype) for reason, dtype in images),
            *solver.reference_layouts(),
        )

    def _allow_for_holes(self, good: NDArray[np.bool_]) -> float:
        """Set `weights` and `guess_mask`. Return the share of the pixels in use that are filled holes."""
        share = 1 - float(good.mean())
        if self.options.guessing and MANY_HOLES < share < 1:
            self.guess_mask = good
        if self.options.refines(share):
            self.weights = weights_around(good)
        return share if self.weights is None else float(self.weights[~good].sum() / self.weights.sum())

    def unpack(self, kept: Span) -> _Kept:
        columns, mask, guess_image, guess_mask, *solver = self.kept.spans(kept)
        return _Kept(columns, mask, guess_image, guess_mask, solver)


class Preparation:
    """Turns an image into a reference, in a block of `layout`."""

    def __init__(self, call: Call, estimator: Estimator, dtype: DType, *, filling: bool) -> None:
        self._call, self._estimator, self._filling = call, estimator, filling
        shape = estimator.options.shape
        self._preprocessor = Preprocessor(call, shape, dtype, 1, filling=filling)
        weights = None if estimator.weights is None else Layout.of(shape, np.float32)
        self._packing = Packing(self._preprocessor.layout, weights)
        self.layout = self._packing.layout

    def run(self, block: Span, image: Span, kept: Span, scratch: list[Span]) -> float:
        """Fill `kept` from `image`, a stack of one. Return the scale for frames that are like it."""
        call, estimator, options = self._call, self._estimator, self._estimator.options
        cleaning, weights = self._packing.spans(block)
        parts = estimator.unpack(kept)
        uploads = (
            (parts.mask, options.mask),
            (weights, estimator.weights),
            (parts.guess_mask, estimator.guess_mask),
        )
        for target, values in (*uploads, (parts.columns, np.arange(parts.columns.size))):
            if values is not None:
                call.load(target, values)
        if self._filling:
            image = self._preprocessor.fill(cleaning, image, parts.mask, despike=options.despike)
        standard, deviations = self._preprocessor.standardise(cleaning, image)
        if parts.guess_image is not None:
            call.store(parts.guess_image, standard[0])
        solver = solver_for(call, estimator.settings)
        solver.set_reference(standard[0], weights, parts.solver, scratch, call.stream)
        deviation = call.get(deviations).item() / (standard.size * summed_part(standard.size))
        return 1 / deviation if 0 < deviation < math.inf else 1.0


class Matcher:
    """Measures batches against a prepared reference. It holds only addresses, so it may outlive a call."""

    def __init__(self, estimator: Estimator, kept: Span, scratch: list[Any]) -> None:
        self._estimator, self._kept, self._scratch = estimator, estimator.unpack(kept), scratch

    def set_up(self, guesser: MaskedGuess, block: Span) -> None:
        guesser.set_up(block, self._kept.guess_image, self._kept.guess_mask)

    def fill(self, filler: Preprocessor | Filler, block: Span, frames: Span) -> Span:
        return filler.fill(block, frames, self._kept.mask, despike=self._estimator.options.despike)

    def guess(self, guesser: MaskedGuess, raw: Span, cleaned: Span) -> Span:
        return guesser.guess(raw, cleaned, self._kept.mask)

    def measure(
        self, call: Call, frames: Span, scale: float, records: Span, guesses: Span | None = None
    ) -> None:
        solver = solver_for(call, self._estimator.settings)
        solver.measure(frames, scale, guesses, self._kept.solver, self._scratch, records, call.stream)

    def validate(self, call: Call, records: Span, work: Span) -> Estimates:
        return self._estimator.validator.rows(call, records, self._kept.columns, work)
