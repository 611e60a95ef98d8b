"""The measuring step of registration, as each back end implements it, and the tables that they share.

A registrar turns frames into records: a shift, and the sums from which the pipeline judges it. It
allocates nothing and keeps no state about a reference, so one registrar serves any number of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from arena.layout import Layout, Span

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

# What a registrar writes for each frame. Pairs are (y, x); symmetric matrices are (yy, yx, xx).
# Variances are divided by the share of the transform that the frame fills, so padding does not change them.
RECORD = np.dtype(
    [
        ("shift", "f4", 2),
        ("peak", "f4"),  # the coarse surface at its top
        ("mass", "f4"),  # sum of |C|, before any normalisation; not finite if a pixel was not
        ("energy", "f4"),  # sum of |C|^2, which is the variance of the coarse surface
        ("height", "f4"),  # the last surface climbed, at its top
        ("curvature", "f4", 3),  # minus its second derivatives there
        ("scatter", "f4", 3),  # "precise": the variance of its slope
        ("check", "f4"),  # 1 - rival / peak at whole pixels; "phase": a correlation of pixel differences
        ("residual", "f4"),  # "precise": the variance of its height
        ("step", "f4", 2),  # "precise": the last pass's correction
    ]
)
RECORD_FLOATS = RECORD.itemsize // 4


@dataclass(frozen=True)
class Settings:
    """What a registrar is built for. `radius` bounds the whole-pixel peak; 0 pins that axis."""

    shape: tuple[int, int]
    method: Method
    subpixel: bool
    radius: tuple[int, int]
    weighted: bool = False  # whether `set_reference` brings weights for the refining passes

    @property
    def power_of_two_grid(self) -> tuple[int, int] | None:
        """The transform that the GPU's own FFT kernels would use, unless that takes too much padding."""
        height, width = (max(1 << (side - 1).bit_length(), LEAST_PADDED_SIDE) for side in self.shape)
        allowed = (1 if self.method == "phase" else MOST_PADDING) * self.shape[0] * self.shape[1]
        return (height, width) if height * width <= allowed and min(self.shape) >= SHORTEST_AXIS else None

    @property
    def softening(self) -> float:
        """Added to the Laplacian's response before dividing by it: about the lowest frequency, squared."""
        sides = [side for side in self.shape if side >= SHORTEST_AXIS] or [1]
        return (2 * np.pi) ** 2 / (sides[0] * sides[-1])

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


class Registrar(Protocol):
    """Measures frames of one shape. Its methods only queue work, and may be called from any thread."""

    @property
    def batch_limit(self) -> int:
        """The batch size past which nothing is gained."""

    def reference_layouts(self) -> Sequence[Layout]:
        """The buffers that hold a reference for as long as it is used."""

    def batch_layouts(self, count: int) -> Sequence[Layout]:
        """The scratch, FFT work areas included, for `set_reference` or for up to `count` frames."""

    def set_reference(
        self,
        reference: Span,
        weights: Span | None,
        kept: Sequence[Span],
        scratch: Sequence[Span],
        stream: Any,
    ) -> None:
        """Fill `kept` from a contiguous, finite float32 image of mean 0 and deviation 1, or all zeros.

        `weights`, alike in layout, fall smoothly from 1 to 0 around the holes that all frames share.
        """

    def measure(
        self,
        frames: Span,
        scale: float,
        guesses: Span | None,
        kept: Sequence[Span],
        scratch: Sequence[Span],
        records: Span,
        stream: Any,
    ) -> None:
        """Write one row of `records`, float32 (n, RECORD_FLOATS), for each of `frames`, (n, rows, columns).

        The frames keep their own real dtype, and `scale` brings their deviation near 1. `guesses`,
        int32 (n, 2), confines each frame's peak to within GUESS_RADIUS of its row.
        """


def sentinel(dtype: np.dtype[Any]) -> int | None:
    """The value with which detectors mark their gaps in frames of this type."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" and dtype.itemsize == 4 else None


def tukey(length: int, taper: float, start: Any = 0.0, stop: Any = 0.0) -> NDArray[np.float32]:
    """A Tukey window whose two edges are moved inward by `start` and `-stop`, numbers or (n, 1) arrays.

    It is 0 on the outermost pixels, where the Laplacian has no neighbour.
    """
    if length < SHORTEST_AXIS:
        return np.ones((*np.shape(start)[:-1], length), np.float32)
    low, high, x = start + 0.5, length - 1.5 + stop, np.arange(length)
    rise = np.minimum(x - low, high - x) / (0.5 * taper * np.maximum(high - low, 1.0))
    window: NDArray[np.float32] = (np.sin(0.5 * np.pi * np.clip(rise, 0, 1)) ** 2).astype(np.float32)
    return window


def coarse_weights(
    settings: Settings, ring_power: NDArray[Any], ring_size: NDArray[Any]
) -> NDArray[np.float32]:
    """The radial table that weights a reference's spectrum, from each ring's sum of |A|^2 and its bins.

    It whitens the scene, fades where the scene sinks into the noise, and gives the reference a peak near 1.
    """
    used = np.flatnonzero(ring_power > 0)
    if not used.size:
        return np.zeros(RADIAL_STEPS, np.float32)
    size = ring_size[used].astype(float)
    power = ring_power[used] / size
    k = np.pi * ((used + 0.5) / RING_SCALE) ** 2
    noise = max(power[-FLOOR_RINGS:].min(), 1e-7 * power.max())
    # The padding adds bins, but no knowledge.
    independent = size * (settings.shape[0] * settings.shape[1] / size.sum())
    signal = np.maximum(power - noise * (1 + 3 / np.sqrt(independent / 2)), 0)

    # Where nothing but the window stands above the floor, the scene itself is white.
    evidence = (independent * signal / (signal + noise))[k**2 > 9 * settings.softening].sum()
    signal = np.maximum(signal, noise * (0.001 + 1 / (1 + (evidence / 10) ** 2)))
    # Frames may be far noisier than the reference, which is often a mean of many.
    detail = np.average(signal * np.minimum(k / 0.3, 1) ** 2, weights=size)
    weight = signal / (signal + max(4 * noise, 0.15 * detail)) ** 2

    radius = (np.arange(RADIAL_STEPS) + 0.5) / RADIAL_STEPS
    table = np.exp(np.interp(RING_SCALE * np.sqrt(radius), used + 0.5, np.log(weight)))
    table *= (1 - np.minimum(radius / settings.band, 1) ** 4) ** 2
    peak = np.interp(k / np.pi, radius, table) @ ring_power[used]
    return np.asarray(table / peak if peak else table, np.float32)
