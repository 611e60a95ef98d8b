"""The constants and the settings that both solvers share."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Literal

from arena.fft.sizes import fast_length
from arena.layout import Shape

Method = Literal["precise", "fast", "phase"]

# The share of a side that the Tukey window tapers, for the coarse peak and for the refining passes.
COARSE_TAPER = 0.4
FINE_TAPER = 0.25
# An axis shorter than this is neither differenced nor tapered, and its shift is 0.
SHORTEST_AXIS = 4

# Frames under this side are padded alike on both back ends, or their results would differ by over 0.01 px.
SMALL_SIDE = 256
# A power of two a side, from this one up, is taken where it makes at most this many times the pixels.
LEAST_PADDED_SIDE = 64
MOST_PADDING = 3.0

# Frequency k, in radians a pixel, lies in ring min(int(RING_SCALE * sqrt(|k| / pi)), RINGS - 1).
RING_SCALE = 16
RINGS = 18
# Entry int(RADIAL_STEPS * |k| / pi) of a radial table holds its value at k.
RADIAL_STEPS = 512

# The coarse window lowers a peak by the factor 1 + HANDICAP * |shift / side|^2. Summits are compared without
# that, as far as it does not lift the noise too.
HANDICAP = 8.0
LARGEST_HANDICAP = 1.3

NEWTON_STEPS = 3
LONGEST_STEP = 0.5
LONGEST_FINE_STEP = 1.0
# How far from a guess, in whole pixels, the peak is sought.
GUESS_RADIUS = 2

# Floors under a refining pass's noise: a share of the ring's own power, and of the strongest ring's.
RING_FLOOR = 1e-4
SPECTRUM_FLOOR = 1e-6
# A ring counts only for the coherence that it has above this many standard errors.
SIGNIFICANCE = 2.0
# A refining pass weights k by exp(-FINE_LOW_PASS * |k|^2), since aliasing grows toward Nyquist.
FINE_LOW_PASS = 0.4
# The sensor's fixed pattern is read from this ring outward. Near zero shift it cannot be told from the
# scene, and the damping takes its estimate to 0.
PATTERN_RING = 14
PATTERN_DAMPING = 0.05
# The noise floor is the weakest of this many outermost rings.
FLOOR_RINGS = 3

# "phase" compares pixel differences over this lag, on a grid of at most this many points a side.
CHECK_LAG = 2
CHECK_GRID = 32


@dataclass(frozen=True)
class Settings:
    """What a solver is built for. `radius` bounds the whole-pixel peak; 0 pins that axis."""

    shape: Shape
    method: Method
    subpixel: bool
    radius: Shape
    weighted: bool = False  # whether `set_reference` brings weights for the refining passes

    @property
    def free(self) -> Shape:
        """The axes along which a shift may move."""
        return tuple(axis for axis, radius in enumerate(self.radius) if radius)

    @property
    def tapered(self) -> Shape:
        """The axes along which frames are differenced and windowed."""
        long_enough = (axis for axis, side in enumerate(self.shape) if side >= SHORTEST_AXIS)
        return () if self.method == "phase" else tuple(long_enough)

    @property
    def power_of_two_grid(self) -> Shape | None:
        """The transform that the fused kernels would use, unless that takes too much padding."""
        if len(self.shape) != 2 or min(self.shape) < SHORTEST_AXIS:
            return None
        grid = tuple(max(1 << (side - 1).bit_length(), LEAST_PADDED_SIDE) for side in self.shape)
        allowed = (1 if self.method == "phase" else MOST_PADDING) * math.prod(self.shape)
        return grid if math.prod(grid) <= allowed else None

    @functools.cached_property
    def periods(self) -> Shape:
        """The transform of the compiled estimator. Without a window, a frame cannot be padded."""
        if self.method == "phase":
            return self.shape
        small = self.power_of_two_grid if min(self.shape) < SMALL_SIDE else None
        return small or tuple(fast_length(side, largest_prime=5) for side in self.shape)

    @property
    def filled(self) -> float:
        """The share of that transform that a frame covers. Padding adds bins, but no independent ones."""
        return math.prod(self.shape) / math.prod(self.periods)

    @property
    def softening(self) -> float:
        """Added to the Laplacian's response before dividing by it: about the lowest frequency, squared."""
        sides = [side for side in self.shape if side >= SHORTEST_AXIS] or [1]
        return (2 * math.pi) ** 2 / math.pow(math.prod(sides), 2 / len(sides))

    @property
    def band(self) -> float:
        """The coarse cross-spectrum is zero from |k| = band * pi outward, except for "phase"."""
        return 0.5 if min(self.shape) >= 256 else 0.75

    @property
    def rival_distance(self) -> int:
        """A rival is the highest point of a row, or of a like part of the surface, this far from the peak."""
        return max(6, min(self.shape) // 16)

    @property
    def passes(self) -> int:
        """How often the windows move. Their pull toward the last estimate fades as frames grow."""
        if self.method != "precise" or not self.subpixel:
            return 0
        side = min(self.shape)
        return 1 if side >= 384 else 2 if side >= 192 else 3
