"""The stage that moves: frames and their motion in, and aligned frames out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.cli.arguments import Job
from arena.cli.flats import Correction
from arena.cli.results import Result, taken
from arena.io.lazy_arrays import Pixels
from arena.io.stack import Stack
from arena.registration.align import align
from arena.registration.bad_pixels import gap_value, has_value
from arena.registration.fields.field import Field
from arena.registration.fields.warping import warp

_FEWEST_LEVELS = 4


def written_dtype(job: Job, stack: Stack) -> np.dtype[Any]:
    stored = stack._stored_dtype
    if job.dtype:
        return np.dtype(job.dtype)
    if job.flat or job.dark:
        return np.dtype(np.float64 if stored == np.float64 else np.float32)
    # TIFF would pack bools into bits.
    return np.dtype(np.uint8) if stored.kind == "b" else stored


class Mover:
    """Moves images, volumes or all planes. It has a correction for each channel, and may `warn` once."""

    def __init__(
        self,
        job: Job,
        pool: Arena,
        dtype: np.dtype[Any],
        corrections: Sequence[Correction],
        warn: Callable[[str], None] | None,
    ) -> None:
        self._dtype, self._corrections, self._warn = dtype, corrections, warn if job.dtype else None
        self._options: dict[str, Any] = {"arena": pool}
        if job.interpolation:
            self._options["interpolation"] = job.interpolation

    def move(self, frames: Pixels, motion: Result) -> Pixels:
        aligned = np.empty(frames.shape, self._dtype)
        if frames.ndim < 5:
            self._move(frames, motion, self._corrections[0], aligned)
            return aligned
        count, depths = frames.shape[:2]
        shape = (count, depths, *frames.shape[3:])
        if motion.shift.shape[-1] == 2:
            motion, shape = taken(motion, np.arange(count).repeat(depths)), (-1, *frames.shape[3:])
        for channel, correction in enumerate(self._corrections):
            target = aligned[:, :, channel].reshape(shape)  # A view, since only leading axes are joined.
            self._move(frames[:, :, channel].reshape(shape), motion, correction, target)
        return aligned

    def _move(self, frames: Pixels, motion: Result, correction: Correction, out: Pixels) -> None:
        converts = correction.options or not np.can_cast(frames.dtype, self._dtype)
        if self._warn and converts and (loss := self._loss(correction.applied(frames))):
            self._warn(f"--dtype {self._dtype} {loss}")
            self._warn = None
        if isinstance(motion, Field):
            warp(frames, motion, out=out, **correction.options, **self._options)
        else:
            align(frames, motion, frames.shape[1:], out=out, **correction.options, **self._options)

    def _loss(self, frames: Pixels) -> str | None:
        """What the frames lose in the type that is written, beyond its precision."""
        limits = np.finfo(self._dtype) if self._dtype.kind == "f" else np.iinfo(self._dtype)
        values = frames[has_value(frames, gap_value(frames.dtype), True)]
        if not values.size:
            return None
        low, high, least, most = map(float, (limits.min, limits.max, values.min(), values.max()))
        if least < low - 0.5 or most > high + 0.5:
            return f"holds only {low:g} to {high:g}, and the frames go beyond that"
        if self._dtype.kind != "f" and 0 < most - least < _FEWEST_LEVELS and (values % 1).any():
            return f"does not rescale, so it rounds away frames that span only {least:.3g} to {most:.3g}"
        return None
