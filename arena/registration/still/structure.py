"""What may be still in a reference, and which frames show that it is.

A scene's pixels change from frame to frame, if only by noise. An edge that keeps its exact value and its
place while they do belongs to the instrument.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.layout import Layout, Span
from arena.registration.frames import Stack
from arena.registration.still.edges import LEAST_ENERGY, Edges, corners_of
from arena.runtime.call import Call

# A frame is looked at in so many places on the reference's edges, and in so many where its scene varies.
WITNESSES = 32
CONTROLS = 12
CONTROL_ROWS = 64
RECURRING = 16
# The share of the witnesses that must stay. A frame with more controls unchanged is the reference's twin.
LEAST_STAYING = 1 / 6
MOST_UNCHANGED = 3 / 4
NARROW_MISS = 2.0  # in typical steps
# Flat regions are traced for so many values, those with the strongest edges.
MOST_LEVELS = 8
# A value on this share of the steps is the scene's own background, as 0 is in sparse counts.
BACKGROUND_SHARE = 0.3
# A grey level that the scene passes through has a long rim, with less than this energy for each pixel.
LEAST_RIM_ENERGY = 0.03
# Beside a sharper region it takes this much, since frames show that one whether or not this one stays.
LEAST_FURTHER_RIM_ENERGY = 0.3
# Structure that leaves less than this share of the steps is the scene, as in a drawing.
LEAST_LEFT = 0.25
# Anti-aliasing blends an edge with the scene. It is followed this far, through steps of this height.
FRINGE = 6
STEEP = 3.0
NEARBY = 24  # a corner this near a flat region may be a letter too thin to be opaque
FRAMES_AT_ONCE = 1024
# The edges may have moved if some shift explains this share of the changes at the witnesses.
LEAST_EXPLAINED = 0.3
LEAST_MOVE = 0.05  # in pixels
# They have, if a shift leaves less than this share of what would be unexplained had they stayed.
MOST_UNEXPLAINED = 0.8
TALLEST = 1e6  # in typical steps

_SIDE = np.arange(3)


def _picked(index: Any, *choices: Any) -> Any:
    chosen = choices[0]
    for place, choice in enumerate(choices[1:], 1):
        chosen = np.where(index == place, choice, chosen)
    return chosen


def _evenly(weights: NDArray[Any], count: int) -> NDArray[np.intp]:
    """`count` indices, each as often as its share of the weights."""
    reached = np.cumsum(weights)
    return np.asarray(np.searchsorted(reached, (np.arange(count) + 0.5) / count * reached[-1]))


def _ends_of_steps(image: NDArray[Any], least: float) -> NDArray[np.bool_]:
    """The pixels that differ from a neighbour by more than `least`. Holes do not count."""
    ends = np.zeros(image.shape, bool)
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        with np.errstate(all="ignore"):
            steps = abs(image[first] - image[second]) > least
        ends[first] |= steps
        ends[second] |= steps
    return ends


def _steps_at(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """Where two values differ, and neither is a hole."""
    return (first < second) | (first > second)


class Look:
    """What frames show of the structure. Most callers need only `shown`, so the rest is lazy."""

    def __init__(self, structure: StillStructure, witnesses: NDArray[Any], shown: NDArray[np.bool_]) -> None:
        self._structure, self._witnesses, self.shown = structure, witnesses, shown

    @functools.cached_property
    def changes(self) -> NDArray[np.float64]:
        """(frame, witness, 3, 3), in typical steps."""
        return self._structure.changes_at(self._witnesses)

    @functools.cached_property
    def stirring(self) -> NDArray[np.bool_]:
        """A clipped object keeps its value too, and those of its edges that it slides along."""
        return self._structure.may_have_moved(self.changes)


class StillStructure:
    """It holds nothing of a back end's."""

    def __init__(self, edges: Edges) -> None:
        self._edges, image = edges, edges.image
        apart = -(-len(image) // CONTROL_ROWS)
        rows = image[1:-1:apart]
        varying = _steps_at(rows[:, 1:-1], rows[:, 2:]) | _steps_at(rows[:, 1:-1], image[2::apart, 1:-1])
        y, x = np.unravel_index(_evenly(varying.ravel(), CONTROLS), varying.shape)
        # A value that recurs along the edges is more likely an overlay's own than a blend with the scene.
        _, level_of, counts = np.unique(image[*edges.places], return_inverse=True, return_counts=True)
        witnesses = _evenly(edges.energy * np.minimum(counts, RECURRING)[level_of], WITNESSES)
        places = np.c_[edges.places[:, witnesses], [1 + apart * y, 1 + x]]
        self._values = image[*places]
        # Each place is read with the 3 x 3 patch around it, or beside it at the image's border.
        self._y, self._x = corners = np.clip(places.T - 1, 0, np.subtract(image.shape, 3)).T
        self._within = np.arange(places.shape[1]), *(places - corners)
        self._around = self._y[:, None, None] + _SIDE[:, None], self._x[:, None, None] + _SIDE
        self._own = image[*self._around][:WITNESSES].astype(float)
        with np.errstate(all="ignore"):
            rises = np.stack([9 * np.diff(self._own, axis=axis).mean((1, 2)) for axis in (1, 2)], 1)
        # A shift changes each patch's sum in proportion to its slopes.
        self._slopes = self._in_steps(rises, 0.0)
        self._fit = np.linalg.pinv(self._slopes)

    def look(self, call: Call, stack: Stack) -> Look:
        """Which frames of an array have it too. This makes the call's one request for scratch."""
        patches = self._patches(call, stack)
        centres = patches[:, *self._within]
        same = centres == self._values
        # A flat region that has moved over the place has the value there, but not the edge.
        stays = same & (patches != centres[..., None, None]).any((2, 3))
        # Whole numbers are equal by chance too, but then they miss narrowly more often.
        with np.errstate(all="ignore"):
            misses = ~same & (abs(centres - self._values) < NARROW_MISS * self._edges.step)
        staying = stays[:, :WITNESSES].mean(1) - misses[:, :WITNESSES].mean(1)
        unchanged = same[:, WITNESSES:].mean(1)
        shown: NDArray[np.bool_] = (staying >= LEAST_STAYING + unchanged / 3) & (unchanged <= MOST_UNCHANGED)
        if not (shown.any() and self.pixels.any()):
            shown = np.zeros_like(shown)
        return Look(self, patches[:, :WITNESSES], shown)

    def changes_at(self, witnesses: NDArray[Any]) -> NDArray[np.float64]:
        return self._in_steps(witnesses, self._own)

    def may_have_moved(self, changes: NDArray[np.float64]) -> NDArray[np.bool_]:
        sums = changes.sum((2, 3))
        moves = sums @ self._fit.T
        explained = np.square(moves @ self._slopes.T).sum(1) > LEAST_EXPLAINED * np.square(sums).sum(1)
        return np.asarray(explained & (np.hypot(*moves.T) > LEAST_MOVE))

    def moved_by(self, changes: NDArray[np.float64], shifts: NDArray[np.float64]) -> NDArray[np.bool_]:
        """In which frames the edges lie where the shift puts them, and so are the scene's own."""
        from scipy import ndimage

        y, x = (axis[:WITNESSES] for axis in self._around)
        places = np.broadcast_arrays(y + shifts[:, 0, None, None, None], x + shifts[:, 1, None, None, None])

        def moved(image: NDArray[Any]) -> Any:
            return ndimage.map_coordinates(image, places, float, order=1, mode="nearest")

        def unexplained(patches: NDArray[Any]) -> Any:
            return np.square(changes - self._in_steps(patches, self._own)).sum((1, 2, 3))

        # The rival is that only the scene moved, as along a letterbox.
        scene = ~self.pixels & np.isfinite(self.image)
        with np.errstate(all="ignore"):
            beneath = moved(np.where(scene, self.image, 0)) / moved(scene.view(np.uint8))
        rival = np.minimum(
            unexplained(np.where(scene[y, x], beneath, self._own)), unexplained(self._own[None])
        )
        return np.asarray(unexplained(moved(self.image)) < MOST_UNEXPLAINED * rival)

    def _in_steps(self, values: NDArray[Any], base: Any) -> NDArray[np.float64]:
        """`values - base`, with 0 for holes, and bounded so that squares stay finite."""
        with np.errstate(all="ignore"):
            heights = (values.astype(float) - base) / self._edges.step
        return np.clip(np.where(np.isfinite(heights), heights, 0), -TALLEST, TALLEST)

    def _patches(self, call: Call, stack: Stack) -> NDArray[Any]:
        """(frame, place, 3, 3)."""
        frames = call.source(stack.data) if stack.on_device else stack.data
        frames = frames[None] if stack.single else frames
        if not isinstance(frames, Span):
            return np.asarray(frames[:, *self._around])
        places, (_, down, across) = len(self._y), frames.strides
        count, (indices, gathered) = call.scratch_batches(
            min(stack.count, FRAMES_AT_ONCE),
            lambda count: [
                Layout.of((places, 1, 1), np.uint8),
                Layout.of((count, places, 3, 3), frames.dtype),
            ],
        )
        call.load(indices, np.arange(places)[:, None, None])
        offsets, parts = (self._y * down + self._x * across).tolist(), []
        for start in range(0, stack.count, count):
            first = frames[start : start + count, None, :3, :3]
            choices = (Span(first.address + offset, first.layout) for offset in offsets)
            call.map(_picked, gathered[: len(first)], indices, *choices)
            parts.append(call.get(gathered[: len(first)]))
        return np.concatenate(parts)

    @functools.cached_property
    def pixels(self) -> NDArray[np.bool_]:
        """The corners, the flat regions and their fringes. All are False if that would leave no scene."""
        from scipy import ndimage

        image, step, places, energy = self._edges
        varying, touching = _ends_of_steps(image, 0), np.ones((3, 3), bool)
        total, corners = np.count_nonzero(varying), corners_of(image, step)
        found, seeds = np.zeros_like(corners), corners | _ends_of_steps(image, STEEP * step)
        seeds[*places] = True
        levels, level_of = np.unique(image[*places], return_inverse=True)
        strengths = np.bincount(level_of, energy)
        strongest = np.argsort(-strengths, kind="stable")[:MOST_LEVELS]
        rims = {
            index: np.count_nonzero((image == levels[index]) & varying)
            for index in strongest[strengths[strongest] >= LEAST_ENERGY * total]
        }
        least, own = LEAST_RIM_ENERGY, np.ones(len(energy), bool)
        for index in sorted(rims, key=lambda index: rims[index] / strengths[index]):
            rim = rims[index]
            if rim < BACKGROUND_SHARE * total and energy[own & (level_of == index)].sum() > least * rim:
                flat = image == levels[index]
                regions, count = ndimage.label(flat, touching)
                seeded = np.zeros(count + 1, bool)
                seeded[regions[seeds & flat]] = True
                found |= seeded[regions]
                # The edge between a bar and a black background is the bar's.
                least, own = LEAST_FURTHER_RIM_ENERGY, ~ndimage.maximum_filter(found, 3)[*places]
        found |= corners & ndimage.maximum_filter(found, 2 * NEARBY + 1)
        steep = _ends_of_steps(np.where(found, np.nan, image), STEEP * step)
        found[...] = corners | ndimage.binary_dilation(found, touching, FRINGE, mask=steep)
        left = np.count_nonzero(varying & ~found)
        return found if left >= LEAST_LEFT * total else np.zeros_like(found)

    @property
    def flat_pixels(self) -> NDArray[np.bool_]:
        """Those of `pixels` that lie in a square of four equal ones."""
        parts = list(itertools.product((np.s_[:-1], np.s_[1:]), repeat=2))
        squares = np.all([self.image[part] == self.image[parts[0]] for part in parts[1:]], axis=0)
        found = np.zeros_like(self.pixels)
        for part in parts:
            found[part] |= squares
        return found & self.pixels

    @functools.cached_property
    def soft(self) -> bool:
        """Whether a lens may have drawn it, as a saturated bead: it has no sharp corner and lies inside."""
        at_border = self.pixels[[0, -1]].any() or self.pixels[:, [0, -1]].any()
        return not at_border and not corners_of(self.image, self._edges.step).any()

    @property
    def image(self) -> NDArray[Any]:
        """The reference, with NaN for its holes."""
        return self._edges.image
