"""A batch of frames from their pixels to their motions: the search, and then the fit from coarse to fine."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.layout import DType
from arena.registration.flat_field import corrected
from arena.registration.options import Options
from arena.registration.rigid import fit, newton, pyramid, search
from arena.registration.rigid.chain import Chain, Slot
from arena.registration.rigid.newton import Model, Motions
from arena.registration.workspace import library_function
from arena.runtime.call import Data

SEARCH_ROUNDS = 4
# In standard errors of chance: the least match that counts, and one that ends the search.
LEAST_MATCH, CONVINCING = 6.0, 12.0
# In a symmetric scene several turns match alike. A half-turn must match this much better than none.
HALF_TURN_PENALTY = 3.0
# A frame that stays at rest, and matches this much better there than a scene could, shows only the sensor.
PATTERN_EXCESS = 1.1
MOST_STEPS = 12  # at each level
# A fit ends with a step under this many pixels of its level. Newton's method then leaves a tenth of that.
SETTLED, SETTLED_COARSELY = 0.02, 0.1
LONGEST_STEP = 1.0


class Fit(NamedTuple):
    motions: Motions
    matched: NDArray[np.bool_]  # the others are left where they lie
    variance: NDArray[Any]  # of the worst corner, in pixels squared
    last_step: NDArray[Any]
    correlation: NDArray[Any]


class Levels:
    """`count` frames, read and cleaned, at each level."""

    def __init__(self, chain: Chain, options: Options, dtype: DType, count: int) -> None:
        self._call, self._mask = chain.call, np.array(True) if options.mask is None else options.mask
        self.pixels, self.good = (
            chain.slot((count, *options.shape), dtype),
            chain.slot(self._mask.shape, bool),
        )
        self._step = chain.step(pyramid.levels, self.pixels, self.good, despike=options.despike)
        self.images, self.factors = self._step.results, pyramid.factors_for(options.shape)

    def set_up(self) -> None:
        self._call.load(self.good.span, self._mask)

    def read(self, frames: Data) -> None:
        """Rows beyond these frames keep what they held, and their results mean nothing."""
        self._call.load(self.pixels.span[: len(frames)], frames)
        self._step()


@library_function
def _prepared(pixels: Any, good: Any, *levels: Any) -> list[Any]:
    # A hole that was bridged has nothing of its own to compare.
    measured = good & ~xp.isnan(corrected(pixels))
    templates = [fit.template(image, True if level else measured) for level, image in enumerate(levels)]
    blur = templates[-1][-1]
    return [*search.spectra(levels[-1], blur), blur, *(x for each in templates for x in each[:-1])]


class Preparation:
    """From the reference to what a `Solver` reads of it, which is in the slots of `kept`."""

    def __init__(self, chain: Chain, options: Options, dtype: DType) -> None:
        self._levels = levels = Levels(chain, options, dtype, 1)
        self._step = chain.step(_prepared, levels.pixels, levels.good, *levels.images)
        self.kept = self._step.results
        chain.slots = [slot for slot in chain.slots if slot not in self.kept]

    def run(self, reference: Data) -> None:
        self._levels.set_up()
        self._levels.read(reference)
        self._step()


class Solver:
    """The device makes the passes, and the host decides between them. A frame that is done stays as it is,
    so that its result does not depend on its company."""

    def __init__(
        self, chain: Chain, options: Options, model: Model, kept: list[Slot], dtype: DType, count: int
    ) -> None:
        self._call, self._model = chain.call, model
        self._levels = levels = Levels(chain, options, dtype, count)
        polar, phases, broad, blur, *templates = kept
        self._profile = chain.step(
            search.profile, levels.images[-1], polar, phases, broad, blur, scales=model.scales
        )
        self._tried, self._reach = chain.slot((count, 2 * search.PROPOSALS, 4), "f4"), chain.slot((2,), "f4")
        self._match = chain.step(search.matches, *self._profile.results[:2], self._tried, self._reach, phases)
        self._maps = chain.slot((count, 4), "f4")
        self._passes = [
            chain.step(fit.sums, image, self._maps, *own)
            for image, *own in zip(levels.images, templates[::2], templates[1::2], strict=True)
        ]

    def set_up(self) -> None:
        self._levels.set_up()
        # Looking a pixel further tells a peak at the limit from the flank of one beyond it.
        self._call.load(self._reach.span, np.array(self._model.limits, "f4") / self._levels.factors[-1] + 1)

    def solve(self, frames: Data) -> Fit:
        self._levels.read(frames)
        motions, matched = self._searched(len(frames))
        for level in reversed(range(len(self._passes))):
            motions, step = self._fitted(motions, matched, level)
        whole, scenes = self._call.get(self._profile.results[1].span)[: len(frames)].T
        farthest = abs(motions.shift) + abs((motions.linear - 1) * self._model.centre)
        matched &= (whole <= PATTERN_EXCESS * scenes) | (farthest >= self._levels.factors[-1])
        return Fit(motions, matched, step.variance(), step.length, step.correlation())

    def _searched(self, count: int) -> tuple[Motions, NDArray[Any]]:
        call, factor, frames = self._call, self._levels.factors[-1], np.arange(count)
        self._profile()
        profiles = call.get(self._profile.results[2].span)[:count]
        proposed = search.proposals(profiles, SEARCH_ROUNDS * search.PROPOSALS)
        linear, shift, best = np.ones(count, complex), np.zeros(count, complex), np.zeros(count)
        for some in np.split(proposed, SEARCH_ROUNDS, 1):
            tried = np.concatenate([some, -some], 1)
            maps = np.stack([tried, np.full_like(tried, self._model.centre / factor)], -1)
            call.load(self._tried.span[:count], maps.astype(np.complex64).view(np.float32))
            self._match()
            peaks = np.nan_to_num(call.get(self._match.results[0].span)[:count].astype(float))
            heights = peaks[..., 0] - HALF_TURN_PENALTY / np.pi * abs(np.angle(tried))
            chosen = frames, heights.argmax(1)
            better = (heights[chosen] > best) & (best < CONVINCING)
            found = -factor * tried[chosen] * (peaks[chosen][:, 1] + 1j * peaks[chosen][:, 2])
            linear[better], shift[better] = tried[chosen][better], found[better]
            best[better] = heights[chosen][better]
            if (best >= CONVINCING).all():
                break
        linear[best <= LEAST_MATCH], shift[best <= LEAST_MATCH] = 1, 0
        along_y, along_x = (limit > 0 for limit in self._model.limits)
        return Motions(linear, shift.real * along_y + 1j * shift.imag * along_x), best > LEAST_MATCH

    def _fitted(
        self, motions: Motions, matched: NDArray[np.bool_], level: int
    ) -> tuple[Motions, newton.Step]:
        """The motions after the last step, and that step."""
        call, factor, count = self._call, self._levels.factors[level], len(motions.shift)
        longest, earlier = np.full(count, LONGEST_STEP), None
        for _ in range(MOST_STEPS):
            call.load(self._maps.span[:count], newton.maps(self._model, motions, factor))
            self._passes[level]()
            step = newton.Step(
                self._model, motions, factor, call.get(self._passes[level].results[0].span)[:count]
            )
            if earlier is not None:
                longest[step.reverses(earlier)] /= 2
            share = longest / np.maximum(step.length, longest)
            moving = matched & (step.length > (SETTLED_COARSELY if level else SETTLED))
            if not moving.any():
                break
            motions, earlier = step.taken(share * moving), step
        return step.taken(share * (matched & ~moving)), step
