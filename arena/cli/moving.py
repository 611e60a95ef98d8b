"""The stage that moves: frames and their motion in, and aligned frames out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.cli.arguments import Job
from arena.cli.flats import Correction
from arena.cli.results import Result, taken
from arena.cli.source import Frames
from arena.io.lazy_arrays import Pixels
from arena.io.stack import Stack
from arena.layout import Shape
from arena.registration.align import motion_for
from arena.registration.bad_pixels import gap_value, has_value
from arena.registration.fields.field import Field
from arena.registration.fields.warping import warp
from arena.registration.flat_field import FlatField
from arena.registration.frames import Stack as FrameStack
from arena.registration.shifting import checked_interpolation
from arena.registration.streaming import moved
from arena.registration.workspace import Workspace
from arena.runtime.buffer import on_device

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
        self.dtype, self._corrections, self._warn = dtype, corrections, warn if job.dtype else None
        self._pool, self._interpolation = pool, job.interpolation
        self._flat_fields: dict[int, FlatField | None] = {}

    def move(self, frames: Frames, motion: Result, out: Any) -> None:
        if frames.host.ndim < 5:
            self._move(frames, motion, 0, out)
            return
        count, depths, channels, *sides = frames.host.shape
        shape = (count, depths, *sides)
        if motion.shift.shape[-1] == 2:
            motion, shape = taken(motion, np.arange(count).repeat(depths)), (-1, *sides)
        for channel in range(channels):
            # Views, since only leading axes are joined.
            planes, target = (each[:, :, channel].reshape(shape) for each in (frames.host, out))
            self._move(Frames(planes, planes), motion, channel, target)

    def corrected(self, frames: Frames) -> Any:
        """One channel's frames as they are measured, in the arena if they lie there."""
        shape = frames.host.shape[1:]
        if not on_device(frames.data):
            return self._corrections[0].applied(frames.host)
        if (flat_field := self._flat_field(0, shape)) is None:
            return frames.data
        return flat_field.read(self._work(shape), FrameStack(frames.data, len(shape))).data

    def _work(self, shape: Shape) -> Workspace:
        return Workspace(self._pool._allocator, None, shape)

    def _flat_field(self, channel: int, shape: Shape) -> FlatField | None:
        """Made once, since that takes longer than a GPU takes to move a run."""
        if channel not in self._flat_fields:
            self._flat_fields[channel] = made = FlatField.of(shape, *self._corrections[channel])
            if made is not None:
                made.keep(self._work(shape))
        return self._flat_fields[channel]

    def _move(self, frames: Frames, motion: Result, channel: int, out: Any) -> None:
        correction, shape = self._corrections[channel], frames.host.shape[1:]
        converts = correction.options or not np.can_cast(frames.host.dtype, self.dtype)
        if self._warn and converts and (loss := self._loss(correction.applied(frames.host))):
            self._warn(f"--dtype {self.dtype} {loss}")
            self._warn = None
        if isinstance(motion, Field):
            kind = self._interpolation or "cubic"
            warp(frames.data, motion, out=out, interpolation=kind, arena=self._pool, **correction.options)
        else:
            how = motion_for(motion, shape, checked_interpolation(self._interpolation or "fourier"))
            moved(self._pool._allocator, None, frames.data, shape, how, out, self._flat_field(channel, shape))

    def _loss(self, frames: Pixels) -> str | None:
        """What the frames lose in the type that is written, beyond its precision."""
        limits = np.finfo(self.dtype) if self.dtype.kind == "f" else np.iinfo(self.dtype)
        values = frames[has_value(frames, gap_value(frames.dtype), True)]
        if not values.size:
            return None
        low, high, least, most = map(float, (limits.min, limits.max, values.min(), values.max()))
        if least < low - 0.5 or most > high + 0.5:
            return f"holds only {low:g} to {high:g}, and the frames go beyond that"
        if self.dtype.kind != "f" and 0 < most - least < _FEWEST_LEVELS and (values % 1).any():
            return f"does not rescale, so it rounds away frames that span only {least:.3g} to {most:.3g}"
        return None
