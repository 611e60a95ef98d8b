"""What to try next. Once a job is done, a few frames are measured in other ways to see what would help."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.cli.arguments import Job
from arena.cli.flats import Correction, flags_for
from arena.cli.one_shift import bending, binned, binning, turn_in_words
from arena.errors import ArenaExhausted
from arena.io.errors import numbered
from arena.io.lazy_arrays import Pixels
from arena.io.nxtomo import PROJECTION
from arena.io.stack import Stack
from arena.registration.api import register
from arena.registration.bad_pixels import gap_value, has_value
from arena.registration.offsets import Offsets

_MANY, _MOST = 0.2, 0.5
_SAMPLED = 3
_SMALLEST_TO_CHECK = 64
# Shifts under so many pixels are none. A change is the scene's if neighbours share so much of its variance.
_STILL, _SHARED, _ROUNDING = 0.05, 0.5, 1e-5
# A frame that matches this well at no shift, and is invalid all the same, shares a still pattern.
_PINNED_SCORE, _PINNED_PIXELS = 0.5, 0.5
_LOOSE_PIXELS = 1
# As a share of the frame.
_FURTHEST = 0.9


def _host_arena() -> Arena:
    """A GPU would first compile kernels for each new size, which takes longer than these few frames do."""
    return Arena("1 MiB", limit="90%", backend="host")


def _spread(numbers: Pixels) -> list[int]:
    """A few of them, the last first."""
    places = np.linspace(len(numbers) - 1, 0, _SAMPLED, endpoint=False).round().astype(int)
    return list(dict.fromkeys(numbers[places].tolist())) if len(numbers) else []


def _is_blank(frame: Pixels) -> bool:
    values = frame[has_value(frame, gap_value(frame.dtype), True)]
    return not values.size or bool(values.min() == values.max())


def _mostly(findings: Iterable[object]) -> bool:
    found = list(map(bool, findings))
    return sum(found) > len(found) / 2


@dataclass(frozen=True)
class Finished:
    """A job whose frames can be looked at again."""

    job: Job
    stack: Stack
    reference: Pixels
    # The reference's number, if it is a frame.
    index: int | None
    offsets: Offsets
    # Which frames were meant to be measured.
    wanted: Pixels
    # Those for plain shifts.
    options: dict[str, Any]
    pool: Arena | None

    @property
    def is_one_shift(self) -> bool:
        return self.stack.ndim == 3 and self.job.motion == "shift" and not self.job.field

    @property
    def invalid_share(self) -> float:
        return float(np.mean(~self.offsets.valid[self.wanted]))

    @property
    def lost(self) -> list[int]:
        """A few of the invalid frames."""
        return _spread(np.flatnonzero(self.wanted & ~self.offsets.valid))

    @property
    def suspects(self) -> list[int]:
        """The valid frame with the lowest score, which falls as a frame bends or changes, and the last."""
        valid = np.flatnonzero(self.offsets.valid & (np.arange(len(self.stack)) != self.index))
        return list(dict.fromkeys([*valid[np.argsort(self.offsets.score[valid])[:1]], *valid[-1:]]))

    def small(self, frame: Pixels) -> Pixels:
        correction = Correction(self.options.get("flat"), self.options.get("dark"))
        return binned(correction.applied(frame), self.options["mask"])


def not_one_shift(run: Finished) -> str | None:
    """How the motion differs from one shift, if it clearly does, and the flag for that."""
    if not run.is_one_shift:
        return None
    shifts, factor = run.offsets.shift, binning(run.reference.shape)
    trials = [(number, shifts[number]) for number in run.suspects]
    if run.invalid_share >= _MANY:
        # An invalid frame's own shift may be anything.
        last, known = run.lost[0], trials[-1][1] if trials else np.zeros(2)
        trials += [(last, shifts[last]), (last, known)]
    reference = run.small(run.reference)
    with _host_arena() as pool:
        for number, shift in trials:
            frame = run.small(run.stack[number])
            # A scene that is tracked is known to change shape.
            if found := bending(reference, frame, shift, factor, pool, run.job.despike, not run.job.track):
                return f"the motion is not one shift: frame {number} {found}"
    return None


def held_still(run: Finished) -> str | None:
    """A strong pattern that stays put gives every frame a valid shift of zero, whatever the scene does."""
    if not run.is_one_shift or run.job.flat or (np.abs(run.offsets.shift[run.offsets.valid]) > _STILL).any():
        return None
    for number in run.suspects:
        if _has_changed(run.small(run.reference), run.small(run.stack[number])):
            return (
                f"no frame has moved by {_STILL} px, yet frame {number} differs from the reference by more "
                "than noise; if a still pattern hides the motion, try --flat and --dark, or --mask"
            )
    return None


def _has_changed(reference: Pixels, frame: Pixels) -> bool:
    """Apart from brightness, frames of a still scene differ by noise, which nearby pixels do not share."""
    known = np.isfinite(reference + frame)
    if min(frame.shape) < _SMALLEST_TO_CHECK or _is_blank(reference[known]) or _is_blank(frame[known]):
        return False
    before, after = ((each - each[known].mean()) / each[known].std() for each in (reference, frame))
    change = np.where(known, after - before, 0)
    shared = max(np.mean(each[2:] * each[:-2]) for each in (change, change.T))
    return bool(shared > _SHARED * np.mean(change**2) + _ROUNDING)


def loose_track(run: Finished) -> str | None:
    """Tracking goes on past a break, with frames that are valid against each other alone."""
    loose = run.offsets.valid & (run.offsets.sigma > _LOOSE_PIXELS)
    if not run.job.track or not loose.any():
        return None
    return (
        f"the track ties {numbered(loose)} to the reference only loosely, with a sigma of up to "
        f"{run.offsets.sigma[loose].max():.1f} px; it broke on the way, or its errors have added up"
    )


def cause_of_invalid(run: Finished, bent: str | None) -> str | None:
    """If many frames are invalid, the likely cause and the flag to try."""
    if run.invalid_share < _MANY:
        return None
    keys = run.stack._image_key
    if keys is not None and run.index is not None and keys[run.index] != PROJECTION and PROJECTION in keys:
        flags = flags_for(run.job, keys) if run.wanted.all() else ""
        return "the reference is not a projection" + (
            flags or f"; try --reference {np.argmax(keys == PROJECTION)}"
        )
    if bent:
        return bent
    # Advice is not worth a failure, once the outputs are written.
    with ExitStack() as resources, suppress(ArenaExhausted):
        return _Trials(run, run.pool or resources.enter_context(_host_arena())).cause()
    return None


class _Trials:
    """Each method gives a cause if it finds the signs of it."""

    def __init__(self, run: Finished, pool: Arena) -> None:
        self._run, self._job, self._pool = run, run.job, pool
        frames = {number: run.stack[number] for number in run.lost}
        self._frames = {number: frame for number, frame in frames.items() if not _is_blank(frame)}
        self._most = run.invalid_share >= _MOST
        no_mean = run.job.track or run.job.reference == "mean"
        self._another = "--reference with a frame's number" if no_mean else "--reference mean"

    def cause(self) -> str | None:
        if _is_blank(self._run.reference) and self._frames:
            return f"the reference is blank; try {self._another}"
        if not self._frames:
            return "they are blank; check --dataset and --channel" if self._most else None
        if self._job.field or self._job.motion != "shift":
            return self._guess()
        trials = self._options, self._pinned, self._turned, self._neighbours, self._far, self._guess
        return next(filter(None, (trial() for trial in trials)), None)

    def _match(self, other: Callable[[int], Pixels], **changes: Any) -> bool:
        """Whether most of the frames are valid against the image that `other` gives for their number."""
        options = self._run.options | changes
        return _mostly(
            register(other(number), frame, arena=self._pool, **options).valid
            for number, frame in self._frames.items()
        )

    def _reference(self, number: int) -> Pixels:
        earlier = np.flatnonzero(self._run.offsets.valid[:number])
        return self._run.stack[earlier[-1]] if self._job.track and earlier.size else self._run.reference

    def _neighbour(self, number: int) -> Pixels:
        run, before = self._run, number - 1
        usable = before >= 0 and before != run.index and run.wanted[before]
        return run.stack[before if usable else (number + 1) % len(run.stack)]

    def _options(self) -> str | None:
        job = self._job
        if job.max_shift is not None and self._match(self._reference, max_shift=None):
            return "they have moved further than --max-shift allows; try a larger one"
        if job.method != "precise" and self._match(self._reference, method="precise"):
            return f"--method {job.method} loses them; try --method precise"
        if not job.despike and not job.track and self._match(self._reference, despike=True):
            return "hot pixels or cosmic rays hide the scene; try --despike"
        return None

    def _pinned(self) -> str | None:
        offsets, numbers = self._run.offsets, list(self._frames)
        unmoved = np.abs(offsets.shift[numbers]).max(axis=1) < _PINNED_PIXELS
        if self._job.track or not _mostly(unmoved & (offsets.score[numbers] > _PINNED_SCORE)):
            return None
        flags = "--mask" if self._job.flat else "--flat and --dark, or --mask"
        return f"a still pattern holds them in place; try {flags}"

    def _turned(self) -> str | None:
        """By more than the tiles of a frame can follow."""
        run, (number, frame) = self._run, next(iter(self._frames.items()))
        if not run.is_one_shift or min(frame.shape) < _SMALLEST_TO_CHECK:
            return None
        with _host_arena() as pool:
            found = register(run.small(run.reference), run.small(frame), motion="similarity", arena=pool)
        words = turn_in_words(float(found.angle), float(found.scale), math.hypot(*frame.shape) / 2)
        return f"the motion is not one shift: frame {number} {words}" if found.valid and words else None

    def _far(self) -> str | None:
        """Further than the search reaches by default, as the tiles of a mosaic are."""
        run, (number, frame) = self._run, next(iter(self._frames.items()))
        if not run.is_one_shift or min(frame.shape) < _SMALLEST_TO_CHECK:
            return None
        reference, small = run.small(self._reference(number)), run.small(frame)
        with _host_arena() as pool:
            found = register(reference, small, max_shift=_FURTHEST * max(small.shape), arena=pool)
        if not found.valid or (np.abs(found.shift) < np.divide(small.shape, 4)).all():
            return None
        reach = np.abs(found.shift).max() * binning(frame.shape)
        return f"frame {number} has moved by {reach:.0f} px; try --max-shift {math.ceil(1.2 * reach)}"

    def _neighbours(self) -> str | None:
        run = self._run
        if len(run.stack) < 3 or not self._match(self._neighbour):
            return None
        if np.count_nonzero(run.offsets.valid) <= (run.index is not None):
            return f"they match their neighbours, but none matches the reference; try {self._another}"
        if self._job.track:
            return "the scene jumps, and tracking never finds it again; register the parts apart"
        return "they match their neighbours, so the scene changes or drifts out of view; try --track 1"

    def _guess(self) -> str | None:
        job = self._job
        if not self._most:
            return None
        if job.max_shift is not None and (job.field or job.motion != "shift"):
            return "they may have moved further than --max-shift allows; try a larger one"
        if job.track:
            return f"they seem too noisy to match their neighbours; try --track {4 * job.track}"
        if job.field:
            return f"the windows seem too small or too noisy; try a larger --field, or {self._another}"
        if job.reference != "mean":
            return "they seem too noisy to match one frame; try --reference mean"
        return "they do not match their own mean; check --axes, --channel and --dataset"
