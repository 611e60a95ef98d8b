"""`build_reference`: a sharp mean of a drifting stack.

Each half of the stack is aligned to the mean of the other. A frame that was measured against a mean that
holds it would find its own noise there, and stay wherever the last round had put it.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.arrays.arena import Arena
from arena.layout import checked_count, working_dtype
from arena.registration.averaging import Sum
from arena.registration.flat_field import parts_read
from arena.registration.frames import Stack, allocator_for_frames, frame_shape, is_iterable_of_frames
from arena.registration.recipe import Recipe
from arena.registration.rigid.poses import relative
from arena.registration.search import without
from arena.registration.still.stacks import Overlay, find_overlay
from arena.registration.translation.measurer import estimator_for
from arena.registration.translation.validity import SIGMA, VALID
from arena.registration.workspace import Workspace
from arena.runtime.buffer import on_device


def _as_stack(work: Workspace, frames: Any) -> tuple[Stack, bool]:
    """The frames, gathered if need be since every round reads them, and whether they were on the device."""
    if not is_iterable_of_frames(frames):
        stack = Stack(frames)
        return Stack(stack.data, 3) if len(stack.shape) > 3 else stack, stack.on_device
    gathered, from_device = [], False
    for item in frames:
        from_device |= on_device(item)
        gathered.append(work.on_host(Stack(item, None).data))
        if (shape := gathered[-1].shape) != gathered[0].shape:
            raise ValueError(
                f"frame {len(gathered) - 1} has shape {shape}, but frame 0 has {gathered[0].shape}"
            )
    return _as_stack(work, np.stack(gathered) if gathered else np.empty((0, 1, 1)))[0], from_device


def build_reference(
    frames: Any, *, rounds: int = 4, arena: Arena | None = None, stream: Any = None, **options: Any
) -> Any:
    """A sharp mean of `frames`, made by aligning and averaging `rounds` times, with `Registration`'s options.

    Three axes are a stack of images, and four a stack of volumes. Invalid frames are left out, and each pixel
    is the mean of the frames that have a value there. From two rounds up it lies at the frames' median
    position. They stay on the device if they fit, and are read once a round if not.

    With `flat` or `dark` it is the mean as the camera would record it, to be passed on with the same options.
    """
    rounds = checked_count(rounds, "rounds")
    allocator = allocator_for_frames(arena, frames, options.get("mask"))
    stack, from_device = _as_stack(Workspace(allocator, stream, ()), frames)
    if len(stack.shape) > 4 or not stack.count:
        raise ValueError(
            f"a reference is built from a stack of at least one image or volume, not shape {stack.shape}"
        )
    shape = frame_shape(stack.frame_shape, "a frame")
    work, recipe = Workspace(allocator, stream, shape), Recipe.checked(shape, **options)
    if recipe.bounds.centre.any():
        raise ValueError(
            "build_reference takes no expected=, since the mean lies among the frames themselves"
        )
    overlay = find_overlay(allocator, stream, stack, recipe.options) if rounds else None
    if overlay is not None:
        recipe = recipe._replace(options=without(recipe.options, overlay.pixels))
    if recipe.flat_field is not None:
        recipe.flat_field.keep(work)
    holes = estimator_for(allocator, stream, stack, recipe.options).holes if rounds else None
    stack = work.uploaded(stack) if rounds else stack
    mean = _Averager(work, stack, recipe, holes).mean(rounds)
    if recipe.flat_field is not None:
        recipe.flat_field.undo(work, mean)
    if overlay is not None:
        mean = _overlaid(work, stack, recipe, work.on_host(mean), overlay)
    return work.in_arena(mean) if from_device else work.on_host(mean)


def _overlaid(work: Workspace, stack: Stack, recipe: Recipe, mean: NDArray[Any], overlay: Overlay) -> Any:
    values = overlay.values
    if np.isinf(values).any():
        total = Sum(work, dataclasses.replace(recipe.options, mask=None, despike=False), stack.count)
        for part in work.parts(stack):
            total.add(part, None)
        values = np.where(np.isinf(values), work.on_host(total.mean(mean.dtype, fills=False)), values)
    return np.where(np.isnan(values), mean, values).astype(mean.dtype)


class _Averager:
    """`holes` are those that the frames share, which measuring keeps away from."""

    def __init__(
        self, work: Workspace, stack: Stack, recipe: Recipe, holes: NDArray[np.bool_] | None
    ) -> None:
        self._work, self._stack, self._recipe = work, stack, recipe
        options, self._dtype = recipe.options, working_dtype(work.dtype(stack))
        if holes is not None:
            options = dataclasses.replace(without(options, holes), method=options.method, guessing=True)
        self._options = options
        self._search: Any = None
        self._halves = range(stack.count // 2), range(stack.count // 2, stack.count)
        self._sums = [Sum(work, recipe.options, stack.count) for _ in self._halves]

    def mean(self, rounds: int) -> Any:
        shifts = zero = self._recipe.rest[None]
        used = 0
        if rounds and self._halves[0]:
            shifts = self._start(zero)
            for turn in range(rounds):
                if turn:
                    # Without this the mean would stay where its first frame happened to lie.
                    centre = np.median(shifts, 0) if used else zero
                    shifts = self._add(0, centre if self._options.subpixel else np.rint(centre))
                self._refer_to(0, len(shifts))
                others = self._add(1, zero)
                if turn + 1 < rounds:
                    self._refer_to(1, len(others))
                shifts = np.concatenate([shifts, others])
                used = len(shifts)
        if not used:
            for half, frames in enumerate(self._halves):
                self._add_plainly(half, frames)
        return self._sums[0].mean(self._dtype, self._sums[1])

    def _start(self, zero: NDArray[np.float64]) -> NDArray[np.float64]:
        """Align the first half to a seed that most of it matches: a frame or, if noisy, a plain mean."""
        first, second = self._halves
        middle = (second.start + second.stop) // 2
        seeds = [second[:1], second, second[-1:], range(middle, middle + 1), range(1)]

        def try_seed(seed: range) -> NDArray[np.float64]:
            self._add_plainly(1, seed)
            self._refer_to(1, len(seed))
            return self._add(0, zero)

        matches = {}
        for seed in dict.fromkeys(seeds):
            shifts = try_seed(seed)
            matches[seed] = len(shifts) - (seed.start in first)  # not counting itself
            if 2 * len(shifts) >= len(first):
                return shifts
        # If none matched, as when the first half is blank, the second can still use its own last frame.
        return try_seed(max(matches, key=lambda seed: (matches[seed], seed == seeds[2])))

    def _refer_to(self, half: int, frames: int) -> None:
        """Make the mean of a half the reference, unless no frame went into it."""
        if frames:
            work, self._search = self._work, None
            image = Stack(self._sums[half].mean(self._dtype), None)
            self._search = self._recipe._replace(options=self._options).search(work, image)

    def _parts(self, half: int, frames: range) -> Any:
        self._sums[half].clear()
        return parts_read(self._work, self._recipe.flat_field, self._stack, frames.start, frames.stop)

    def _add_plainly(self, half: int, frames: range) -> None:
        for part in self._parts(half, frames):
            self._sums[half].add(part, None)

    def _add(self, half: int, centre: NDArray[np.float64]) -> NDArray[np.float64]:
        """Sum a half's valid frames, aligned to `centre`. Gives the shifts that it applied."""
        assert self._search is not None
        applied = []
        for part in map(self._work.uploaded, self._parts(half, self._halves[half])):
            estimates = self._search.estimates(self._work.stream, part)
            shifts, valid = relative(estimates[:, :SIGMA], centre), estimates[:, VALID] == 1
            self._sums[half].add(part, shifts, valid)
            applied.append(shifts[valid])
        return np.concatenate(applied)
