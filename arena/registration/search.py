"""Measuring frames against one image, within bounds that may lie anywhere and be of any size.

The estimator finds shifts of less than half a frame. For others it is given the parts that overlap.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.registration.bounds import Bounds, Overlap
from arena.registration.frames import Stack
from arena.registration.options import Options, checked_options
from arena.registration.still.structure import StillStructure
from arena.registration.translation.masked_guess import MANY_HOLES
from arena.registration.translation.measurer import Measurer, structure_in
from arena.registration.translation.single_batch import spare_layout
from arena.registration.translation.stack_passes import prepare
from arena.registration.translation.validity import SIGMA, VALID, Estimates
from arena.registration.wide_search import STILL_RADIUS, likeliest
from arena.registration.workspace import Workspace

# Between unrelated images, the best shift of a wide search stands out by 3 to 4.3 deviations, seldom more.
LEAST_PROMINENCE = 4.5
# The estimator must confirm a wide search's shift to within this many pixels.
MOST_DISAGREEMENT = 3.0


def still_structure(work: Workspace, image: Stack, mask: NDArray[np.bool_] | None) -> StillStructure | None:
    return structure_in(work.allocator, work.stream, image, mask)


def showing(work: Workspace, still: StillStructure | None, stack: Stack) -> NDArray[np.bool_]:
    """Which frames of an array have it too."""
    if still is None or (planes := stack.middle_planes()).axes > 2:
        return np.zeros(stack.count, bool)
    with work.call() as call:
        return still.look(call, planes).shown


def without(options: Options, pixels: NDArray[np.bool_]) -> Options:
    """The options that also mask `pixels`, unless none would be left."""
    guessing = options.mask is not None and 1 - float(options.mask.mean()) > MANY_HOLES
    masking = options.masking(pixels, guessing=guessing)
    return masking if masking.mask is not None and masking.mask.any() else options


class Search:
    """With `keep`, it holds the reference in the arena until `close`, and no longer reads `image`.

    It holds nothing of a back end's, and is safe to share among threads.
    """

    def __init__(self, work: Workspace, image: Stack, options: Options, bounds: Bounds, keep: bool) -> None:
        self._allocator, self._options, self._bounds = work.allocator, options, bounds
        self._is_plain, self._prepared, self._still = bounds.are_plain, None, None
        if self._is_plain:
            self._measurer = Measurer(work.allocator, work.stream, image, options)
        else:
            whole, overlap = work.frames(image, 0, 1)[0], bounds.overlap
            self._image = work.on_host(whole) if keep else whole
            # The overlaps have it in different places, where the estimator would take it for the scene.
            self._still = still_structure(work, image, options.mask)
            image, cropped = _cropped(whole, options, overlap, bounds.within_overlap())
            self._measurer = Measurer(work.allocator, work.stream, image, cropped)
        if keep:
            estimator = self._measurer.estimator
            with work.call() as call:
                self._prepared, spare = prepare(call, estimator, image, spare_layout(call, estimator))
                self._measurer.keep(call, self._prepared, spare)

    def estimates(self, stream: Any, stack: Stack) -> Estimates:
        if self._is_plain:
            return self._measurer.estimates(stream, stack)
        work = Workspace(self._allocator, stream, stack.frame_shape)
        parts = work.parts(stack) if stack.lazy and stack.count else [stack]
        return np.concatenate([self._in_bounds(work, part) for part in parts])

    def close(self) -> None:
        if self._prepared is not None:
            self._prepared.kept.release()
        self._measurer.close()

    def _in_bounds(self, work: Workspace, stack: Stack) -> Estimates:
        bounds, overlap, frames = self._bounds, self._bounds.overlap, work.frames(stack, 0, stack.count)
        cropped = Stack(frames[:, *overlap.of_frame], stack.axes)
        shown = showing(work, self._still if stack.count else None, Stack(frames, stack.axes))
        estimates = self._measurer.estimates(work.stream, cropped)
        if shown.any():
            assert self._still is not None
            masking = without(self._options, self._still.pixels)
            if any(overlap.shift) and _good_in(masking, overlap) is not False:
                image, options = _cropped(self._image, masking, overlap, bounds.within_overlap())
                masked = Measurer(work.allocator, work.stream, image, options).estimates(work.stream, cropped)
                estimates[shown] = masked[shown]
        estimates[:, :SIGMA] += overlap.shift
        bounds.applied(estimates)
        if bounds.hold_zero_off_centre:
            self._near_zero(work, frames, estimates)
        for index in np.flatnonzero(estimates[:, VALID] == 0).tolist() if bounds.are_wide else ():
            found = self._far(work, frames[index], masking if shown[index] else self._options)
            if found is not None and bounds.applied(found)[0, VALID]:
                estimates[index] = found[0]
        return estimates

    def _near_zero(self, work: Workspace, frames: Any, estimates: Estimates) -> None:
        """Only whole frames tell a scene that has hardly moved from the sensor's own pattern."""
        valid, measurer = estimates[:, VALID] == 1, None
        near = abs(estimates[:, :SIGMA]).max(1) <= STILL_RADIUS
        for index in np.flatnonzero(np.where(valid, near, self._bounds.are_wide)).tolist():
            if measurer is None:
                whole = Overlap.at(0 * self._bounds.centre, work.shape)
                image, options = _cropped(self._image, self._options, whole, self._free_limits)
                measurer = Measurer(work.allocator, work.stream, image, options)
            found = self._bounds.applied(measurer.estimates(work.stream, Stack(frames[index], None)))
            if valid[index] or found[0, VALID]:
                estimates[index] = found[0]

    @property
    def _free_limits(self) -> tuple[int | None, ...]:
        return tuple(None if reach else 0 for reach in self._bounds.reaches)

    def _far(self, work: Workspace, frame: Any, options: Options) -> Estimates | None:
        """The estimate at the likeliest of all shifts, unless the estimator does not bear that out."""
        ranges, good = self._bounds.ranges(), np.True_ if options.mask is None else options.mask
        best, prominence = work.run(likeliest, self._image, frame, good, ranges)
        if not float(prominence) > LEAST_PROMINENCE:
            return None
        places = np.unravel_index(int(best), [len(shifts) for shifts in ranges])
        shift = [shifts[place] for shifts, place in zip(ranges, places, strict=True)]
        overlap = Overlap.at(shift, options.shape).trimmed()
        if overlap.is_too_small or _good_in(options, overlap) is False:
            return None
        image, cropped = _cropped(self._image, options, overlap, self._free_limits)
        measurer = Measurer(work.allocator, work.stream, image, cropped)
        found = measurer.estimates(work.stream, Stack(frame[overlap.of_frame], image.axes))
        if abs(found[0, :SIGMA]).max() > MOST_DISAGREEMENT:
            return None
        found[:, :SIGMA] += overlap.shift
        return found


def _good_in(options: Options, overlap: Overlap) -> Any:
    """The overlap's mask: None if every pixel is good in both images, and False if none is."""
    if options.mask is None:
        return None
    good = options.mask[overlap.of_reference] & options.mask[overlap.of_frame]
    return good if good.any() else False


def _cropped(image: Any, options: Options, overlap: Overlap, max_shift: Any) -> tuple[Stack, Options]:
    if (good := _good_in(options, overlap)) is False:
        raise ValueError(f"the mask leaves no pixel of the overlap at the expected shift, {overlap.shift}")
    return Stack(image[overlap.of_reference], None), checked_options(
        overlap.shape,
        method=options.method,
        subpixel=options.subpixel,
        max_shift=max_shift,
        mask=good,
        despike=options.despike,
    )
