"""Writing moved frames as integers that keep each frame's mean.

A Fourier shift spreads a count into fractions and rings below zero, so plain rounding and clipping make a
faint frame brighter or darker. Such a frame is rounded at another threshold: the one that keeps its sum.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.protocol import Formula
from arena.layout import DType, Span
from arena.registration.fourier_shift import Moved, Shifter, restored
from arena.runtime.call import Call

# A frame's sum may be off by this share of its distance from zero, or from the top of the range if nearer.
TOLERANCE = 0.002
MOST_TRIALS = 32
# Lone counts spread into equal fractions, which one threshold would keep or lose together.
JITTER = 0.05
# The steps of Roberts' R2 sequence, whose values are evenly spread in any window.
_LATTICE = 0.7548776662466927, 0.5698402909980532


def _integer_range(dtype: DType) -> tuple[Any, Any]:
    """The bounds, in a float type that holds them or, for 64 bits, the nearest values inside."""
    if dtype.kind == "b":
        return 0, 1
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.itemsize < 4:
        return low, high
    return np.float64(low), np.float64(high) if dtype.itemsize == 4 else np.nextafter(np.float64(high), 0)


def _rounded(low: Any, high: Any, *moved: Any) -> Any:
    return np.clip(np.rint(restored(*moved)), low, high)


def _excess(low: Any, high: Any, *moved: Any) -> Any:
    return _rounded(low, high, *moved) - restored(*moved)


def _room(high: Any, *moved: Any) -> Any:
    _, level, unit, row, column = moved
    return abs(restored(*moved) - np.where(row & column & (level * unit > high / 2), high, 0))


def _outside(pixel: Any, low: Any, high: Any) -> Any:
    value = pixel.astype(np.float64)
    return (value < low) | (value > high)


def _nudged(low: Any, high: Any, nudge: Any, y: Any, x: Any, *moved: Any) -> Any:
    value, _, unit, row, column = moved
    turns = y * _LATTICE[0] + x * _LATTICE[1]
    jitter = JITTER * np.clip(value * unit, -1, 1) * (turns - np.rint(turns))
    return np.clip(
        np.rint(restored(*moved) + np.where(row & column & (nudge != 0), nudge + jitter, 0)), low, high
    )


def _nudged_excess(low: Any, high: Any, nudge: Any, y: Any, x: Any, *moved: Any) -> Any:
    return _nudged(low, high, nudge, y, x, *moved) - restored(*moved)


def write_integers(
    call: Call, target: Span, shifter: Shifter, frames: Span, shifts: NDArray[np.float64], moved: Moved
) -> None:
    """`moved` is what `shifter` made of `frames`, which `target` may overlap. This waits for the device."""
    low, high = _integer_range(target.dtype)
    sums, work = shifter.sums[: len(frames)], shifter.work

    def total(formula: Formula, *operands: Any) -> NDArray[np.float64]:
        call.reduce(np.add, formula, sums, *operands, work=work)
        return call.get(sums)

    def excess_at(nudges: NDArray[np.float64]) -> NDArray[np.float64]:
        call.load(shifter.spare[: len(frames)], nudges)
        return total(_nudged_excess, *nudging)

    nudging = low, high, shifter.spare[: len(frames), None, None], *shifter.places, *moved
    biased = (shifts != np.rint(shifts)).any(1)
    if biased.any():
        excess, allowed = total(_excess, low, high, *moved), TOLERANCE * total(_room, high, *moved)
        biased &= abs(excess) > allowed
    if biased.any():  # pixels that never fitted the type are clipped, and no others make up for them
        biased &= total(_outside, frames, np.float64(low), np.float64(high)) == 0
    if not biased.any():
        return call.map(_rounded, target, low, high, *moved)
    nudges = _balancing(excess_at, excess, np.where(biased, allowed, np.inf), frames[0].size)
    call.load(shifter.spare[: len(frames)], nudges)
    call.map(_nudged, target, *nudging)


def _balancing(
    excess_at: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    excess: NDArray[np.float64],
    allowed: NDArray[np.float64],
    pixels: int,
) -> NDArray[np.float64]:
    """Each frame's best nudge, by doubling and then halving. A frame's trials depend on no other's."""
    best, least = np.zeros(len(excess)), abs(excess)
    short, far = np.zeros(len(excess)), np.full(len(excess), np.nan)
    trial = -excess / pixels
    for _ in range(MOST_TRIALS):
        if not (seeking := least > allowed).any():
            break
        found = excess_at(trial)
        better = seeking & (abs(found) < least)
        best[better], least[better] = trial[better], abs(found[better])
        crossed = found * excess < 0
        short, far = np.where(crossed, short, trial), np.where(crossed, trial, far)
        trial = np.where(np.isnan(far), 2 * trial, (short + far) / 2)
    return best
