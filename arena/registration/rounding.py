"""Writing moved frames as integers that keep each frame's mean.

A shift spreads a count into fractions, and may ring below zero, so plain rounding and clipping make a faint
frame brighter or darker. Such a frame is rounded at another threshold: the one that keeps its sum.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.compiled.function import compile
from arena.layout import DType, Layout, Shape, Span
from arena.ndimage.boundaries import along, counting
from arena.registration.batching import Step
from arena.runtime.call import Call

# A frame's sum may be off by this share of its distance from zero, or from the top of the range if nearer.
TOLERANCE = 0.002
MOST_TRIALS = 32
# Lone counts spread into equal fractions, which one threshold would keep or lose together.
JITTER = 0.05
# The steps of Roberts' R2 and R3 sequences, whose values are evenly spread in any window.
_LATTICES = {
    2: (0.7548776662466927, 0.5698402909980532),
    3: (0.8191725133961645, 0.6710436067037893, 0.5497004779019703),
}


def _limits(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _sums(x: Any) -> Any:
    return x.sum(tuple(range(1, x.ndim)), dtype=np.float64)


def _whole(x: Any, dtype: DType) -> Any:
    """Rounded and clipped, in a float type that holds the bounds or, for 64 bits, the nearest inside."""
    low, high = map(float, _limits(dtype))
    x = x.astype(np.float64) if dtype.itemsize >= 4 else x
    return xp.clip(xp.rint(x), low, high if dtype.itemsize < 8 else float(np.nextafter(high, 0)))


def converted(x: Any, dtype: DType) -> Any:
    """In a compiled function, each value as the nearest of `dtype`. NaN is the integer 0."""
    if x.dtype == dtype or dtype.kind in "fc" or x.dtype.kind == "b":
        return x.astype(dtype)
    if x.dtype.kind == "f":
        return _whole(xp.where(x == x, x, 0), dtype).astype(dtype)
    (low, high), (least, most) = _limits(dtype), _limits(x.dtype)
    return xp.clip(x, max(low, least), min(high, most)).astype(dtype)


def misfits(frames: Any, dtype: DType) -> Any:
    """In a compiled function, how many pixels of each frame lie beyond the range of `dtype`."""
    low, high = map(float, _limits(dtype))
    return _sums((frames < low) | (frames > high))


@compile
def _rounded(moved: Any, dtype: DType) -> tuple[Any, Any]:
    """`moved` is NaN outside the frames. Also gives their excess, the excess allowed, and their levels."""
    inside = moved == moved
    x = xp.where(inside, moved, 0)
    whole, high = _whole(x, dtype), float(_limits(dtype)[1])
    area, total, magnitude = _sums(inside), _sums(x), _sums(xp.abs(x))
    level = total / xp.maximum(area, 1)
    room = xp.where(level > high / 2, xp.abs(high * area - total), magnitude)
    return whole.astype(dtype), xp.stack([_sums(whole) - total, TOLERANCE * room, level])


@compile
def _nudged(moved: Any, nudges: Any, dtype: DType) -> tuple[Any, Any]:
    """As `_rounded`, after adding to each frame. A row of `nudges` has that amount and the frame's level."""
    nudge, level = (nudges[:, column].reshape(along(0, moved.ndim, len(moved), 1)) for column in (0, 1))
    steps = enumerate(_LATTICES[moved.ndim - 1], 1)
    turns = functools.reduce(operator.add, (counting(moved, moved.shape, axis) * by for axis, by in steps))
    inside = moved == moved
    x = xp.where(inside, moved, 0)
    jitter = JITTER * xp.clip(x - level, -1, 1) * (turns - xp.rint(turns))
    whole = _whole(x + xp.where(inside & (nudge != 0), nudge + jitter, 0), dtype)
    return whole.astype(dtype), _sums(whole - x)


class Rounder:
    """For batches of these `sizes`, like `moved`. Put `scratch` and `layouts` in the call's request."""

    def __init__(self, call: Call, sizes: Shape, moved: Layout, dtype: DType) -> None:
        nudges = Layout.of((sizes[0], 2), float)
        self._call, self._round = call, Step(call, _rounded, sizes, moved, dtype=dtype)
        self._nudge = Step(call, _nudged, sizes, moved, nudges, dtype=dtype)
        self.scratch = max(self._round.scratch, self._nudge.scratch, key=lambda layout: layout.size)
        # The first two also take the frames to round and their `misfits`.
        self.layouts = moved, nudges, self._round.results[1]

    def write(
        self, target: Span, given: list[Span], fractional: NDArray[np.bool_], scratch: Span, room: list[Span]
    ) -> None:
        """`given` are the frames, NaN outside, and perhaps their `misfits`. This waits for the device."""
        call, size, (moved, *counted), (_, nudges, sums) = self._call, len(target), given, room
        _, totals = self._round.run(size, scratch, moved, target, sums)
        if not fractional.any():
            return
        excess, allowed, levels = call.get(totals)
        biased = fractional & (abs(excess) > allowed)
        if biased.any() and counted:  # pixels that never fitted are clipped, and no others make up for them
            biased &= call.get(counted[0]) == 0

        def round_with(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
            call.load(nudges[:size], np.stack([amounts, levels], 1))
            return call.get(self._nudge.run(size, scratch, moved, nudges, target, sums)[1])

        if biased.any():
            round_with(_balancing(round_with, excess, np.where(biased, allowed, np.inf), target[0].size))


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
