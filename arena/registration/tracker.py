"""`Tracker`: following a scene that changes, from each frame to the next."""

from __future__ import annotations

import dataclasses
import math
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.arrays.arena import Arena, allocator_for
from arena.layout import checked_count, working_dtype
from arena.registration.api import Aligner, checked_reference, estimates_of
from arena.registration.averaging import Sum
from arena.registration.flat_field import parts_read
from arena.registration.frames import Stack
from arena.registration.neighbours import steps_between
from arena.registration.offsets import Offsets
from arena.registration.recipe import Recipe
from arena.registration.rigid.poses import chained, relative
from arena.registration.search import showing, still_structure, without
from arena.registration.translation.validity import (
    ROUNDING_VARIANCE,
    SIGMA,
    VALID,
    Estimates,
    estimates_layout,
)
from arena.registration.workspace import Workspace

LIKE_SIGMAS = 1.25  # the greatest ratio


class _Frame(NamedTuple):
    image: Any
    number: int
    shift: NDArray[np.float64]
    sigma: float

    @classmethod
    def of(cls, image: Any, number: int, row: Estimates) -> _Frame:
        return cls(image, number, row[:SIGMA].copy(), float(row[SIGMA]))


class _Track(NamedTuple):
    """A call makes a new one, so that it has no effect if it fails."""

    recent: tuple[_Frame, ...]  # the last valid frames, the newest at the end
    earlier: tuple[_Frame, ...] = ()  # the same, from before the track last broke
    stray: _Frame | None = None  # the last frame, if it was invalid
    quick: bool = False  # whether steps are first measured in batches, which know no masks

    @property
    def last(self) -> _Frame:
        return self.stray or self.recent[-1]


def _chained(history: tuple[_Frame, ...], steps: Estimates) -> Estimates:
    """The estimates to the first frame, of steps that follow one another from the mean of `history`."""
    # Neighbours share most of their error, so a mean of them has about as much.
    rows, doubt = steps.copy(), np.mean([frame.sigma for frame in history])
    rows[:, :SIGMA] = chained(history[-1].shift, steps[:, :SIGMA])
    rows[:, SIGMA] = np.sqrt(doubt**2 + np.cumsum(steps[:, SIGMA] ** 2))
    return rows


def _rounded(rows: Estimates) -> Estimates:
    shifts = rows[:, :SIGMA]
    shifts[...] = np.rint(shifts)
    rows[:, SIGMA] = np.sqrt(rows[:, SIGMA] ** 2 + shifts.shape[1] * ROUNDING_VARIANCE)
    return rows


def _probes(steps: Estimates) -> list[int]:
    """The last of each run of like steps. An overlay that comes or goes shows in sigma, if it matters."""
    valid = np.flatnonzero(steps[:, VALID])
    ends = abs(np.diff(np.log(steps[valid, SIGMA]), append=math.inf)) > math.log(LIKE_SIGMAS)
    return [int(index) for index in valid[ends]]


class Tracker(Aligner):
    """Follows a scene that changes, by measuring each frame against the mean of the last `window` valid ones.

    Shifts are to `first`, and `sigma` accumulates. An invalid frame keeps the last good shift. The options
    are those of `Registration`, and `expected` and `max_shift` bear on each step.

    Frames count in the order in which they are given, one at a time or many. It is a context manager.
    """

    __module__ = "arena"

    def __init__(
        self, first: Any, *, window: int = 1, arena: Arena | None = None, stream: Any = None, **options: Any
    ) -> None:
        given, shape = checked_reference(first, "the first frame")
        self._window = checked_count(window, "window")
        if not self._window:
            raise ValueError("window is the number of frames to measure against: at least 1, not 0")
        self._allocator = allocator_for(arena, first, options.get("mask"))
        recipe = Recipe.checked(shape, **options)
        # Steps of under half a pixel would each round to nothing, so only their sum is rounded.
        self._rounds = not recipe.options.subpixel
        self._recipe = recipe = recipe._replace(options=dataclasses.replace(recipe.options, subpixel=True))
        self._lock, work = threading.RLock(), Workspace(self._allocator, stream, shape)
        self._flat_field, image = recipe.reading(work, given)
        start = _Frame(work.copy(work.frames(image, 0, 1)[0], work.dtype(image)), 0, recipe.rest, 0.0)
        plain = recipe.options.mask is None and not recipe.options.despike and not recipe.bounds.centre.any()
        self._track = _Track((start,), quick=plain and recipe.motion == "shift" and self._window == 1)

    def measure(self, frames: Any, *, stream: Any = None) -> Offsets:
        """The offsets of the next frame or frames, in any form that `Registration.measure` takes."""
        with self._lock:
            self._require_open()
            shape, track = self._recipe.options.shape, self._track
            work = Workspace(self._allocator, stream, shape)

            def follow(stack: Stack) -> Estimates:
                nonlocal track
                rows = [np.empty(estimates_layout(0, len(self._recipe.rest)).shape)]
                for part in parts_read(work, self._flat_field, stack):
                    track, estimates = self._follow(work, track, work.uploaded(part))
                    rows.append(estimates)
                return _rounded(np.concatenate(rows)) if self._rounds else np.concatenate(rows)

            offsets = self._recipe.offsets(estimates_of(frames, shape, follow))
            self._track = track
            return offsets

    def close(self) -> None:
        """Give the frames that it remembers back. Idempotent."""
        with self._lock:
            super().close()
            self._track = _Track(())

    def _follow(self, work: Workspace, track: _Track, stack: Stack) -> tuple[_Track, Estimates]:
        frames, first = work.frames(stack, 0, stack.count), track.last.number + 1
        estimates, done = np.empty(estimates_layout(stack.count, len(self._recipe.rest)).shape), 0
        steps = self._quick_steps(work, track.last.image, frames) if track.quick else None
        track = track._replace(quick=steps is not None)
        while done < stack.count:
            if steps is None or track.stray or not steps[done, VALID]:
                track, estimates[done] = self._next(work, track, frames[done])
                done += 1
                continue
            stop = done + int(np.argmin(np.append(steps[done:, VALID], 0)))
            rows = estimates[done:stop] = _chained(track.recent, steps[done:stop])
            track, done = (
                track._replace(recent=(_Frame.of(frames[stop - 1], first + stop - 1, rows[-1]),)),
                stop,
            )

        def own(frame: Any) -> Any:
            """The caller may reuse its buffer."""
            if frame is None or frame.number < first:
                return frame
            return frame._replace(image=work.copy(frame.image, work.dtype(stack)))

        recent, earlier = (tuple(map(own, each)) for each in (track.recent, track.earlier))
        return _Track(recent, earlier, own(track.stray), track.quick), estimates

    def _quick_steps(self, work: Workspace, before: Any, frames: Any) -> Estimates | None:
        """Each frame against the one before it, in batches. None if the frames have still structure."""
        if not work.is_ample():
            return np.zeros(estimates_layout(len(frames), len(work.shape)).shape)
        steps = steps_between(work, self._recipe.options, before, frames)
        for index in _probes(steps):
            still = still_structure(work, Stack(frames[index], None), None)
            if any(showing(work, still, Stack(each, len(work.shape))).any() for each in (before, frames)):
                return None
        return steps

    def _next(self, work: Workspace, track: _Track, image: Any) -> tuple[_Track, Estimates]:
        """A frame that does not match the valid ones may still match those before a break, or a stray one."""
        number, tried = track.last.number + 1, []
        for history, earlier in (
            (track.recent, track.earlier),
            (track.earlier, ()),
            ((track.stray,) if track.stray else (), track.recent),
        ):
            if history:
                tried.append(step := self._step(work, history, image, number))
                if step[0, VALID]:
                    (row,) = _chained(history, step)
                    recent = (*history, _Frame.of(image, number, row))[-self._window :]
                    return _Track(recent, earlier, None, track.quick), row
        # The step is not taken, so its length adds to the doubt, should the track go on from here.
        step = tried[0]
        step[0, SIGMA], step[0, :SIGMA] = math.hypot(*step[0, :SIGMA], step[0, SIGMA]), 0
        (row,) = _chained(track.recent, step)
        return track._replace(stray=_Frame.of(image, number, row)), row

    def _step(self, work: Workspace, history: tuple[_Frame, ...], image: Any, number: int) -> Estimates:
        """From the newest of `history`, at whose place the others are averaged."""
        options, bounds, newest = self._recipe.options, self._recipe.bounds, history[-1]
        bounds = dataclasses.replace(bounds, centre=bounds.centre * (number - newest.number))
        reference, frame = (Stack(each, len(work.shape)) for each in (newest.image, image))
        if bounds.overlap.is_too_small:
            lost = np.zeros(estimates_layout(1, frame.axes).shape)
            lost[0, SIGMA] = math.inf
            return lost
        if len(history) > 1:
            still = still_structure(work, reference, options.mask)
            if still is not None and showing(work, still, frame)[0]:  # a mean would hide it
                options = without(options, still.pixels)
            total = Sum(work, options, len(history))
            for each in history:
                total.add(Stack(each.image, frame.axes), relative(each.shift, newest.shift)[None])
            reference = Stack(total.mean(working_dtype(work.dtype(reference)), fills=False), None)
        return (
            self._recipe._replace(options=options, bounds=bounds)
            .search(work, reference)
            .estimates(work.stream, frame)
        )
