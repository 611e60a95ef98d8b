"""Testing each shift against those around it, and filling in for the ones that fail.

Shifts are (frame, axis, row, column), and flags (frame, 1, row, column).
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.ndimage.boundaries import region, windows
from arena.ndimage.selection import by_network

# The normalised median test of Westerweel and Scarano: a shift may lie this many times as far from its
# neighbours' median as they do themselves, plus the noise of a measurement, in pixels.
SPREADS, NOISE = 2.5, 0.15
FILL_RADIUS = 3  # in windows
# Next to the weight of a neighbour, which is 1: those of the prediction, and of a plane's being level.
PREDICTION_WEIGHT, LEVEL_WEIGHT = 1e-6, 0.05


def agrees(shift: Any, trusted: Any, predicted: Any, noise: float = NOISE, most: float = np.inf) -> Any:
    """Whether each is trusted and like its neighbours. One that is not trusted votes as `predicted`."""
    votes = xp.where(trusted, shift, predicted)
    around = [
        region(votes, (0, 0, *way), votes.shape, "nearest", 0)
        for way in itertools.product((-1, 0, 1), repeat=2)
    ]
    median = by_network(list(around))
    squares = [(off := each - median)[:, :1] * off[:, :1] + off[:, 1:] * off[:, 1:] for each in around]
    own = squares.pop(4)
    return trusted & (xp.sqrt(own) <= xp.minimum(SPREADS * (xp.sqrt(by_network(squares)) + noise), most))


def filled(shift: Any, good: Any, predicted: Any) -> Any:
    """Where not `good`, a plane through the good shifts nearby, or `predicted` if there are none."""
    sides = 1, 1, 2 * FILL_RADIUS + 1, 2 * FILL_RADIUS + 1
    room = (*shift.shape[:2], *(side + 2 * FILL_RADIUS for side in shift.shape[2:]))
    known = region(
        xp.where(good, shift, np.nan), (0, 0, -FILL_RADIUS, -FILL_RADIUS), room, "constant", np.nan
    )
    around = windows(known, sides)[0, 0]
    y, x = np.indices(sides[2:], np.float32)[..., None, None, None, None] - FILL_RADIUS
    terms = [each / np.maximum(y * y + x * x, 1) ** 2 for each in (y**0, y, x, y * y, y * x, x * x)]
    present, value = (around == around).astype(np.float32), xp.where(around == around, around - predicted, 0)
    w, wy, wx, wyy, wyx, wxx = ((present * each).sum((0, 1)) for each in terms)
    v, vy, vx = ((value * each).sum((0, 1)) for each in terms[:3])
    w = w + PREDICTION_WEIGHT
    y, x, mean = wy / w, wx / w, v / w
    yy, yx, xx = wyy - wy * y + LEVEL_WEIGHT, wyx - wy * x, wxx - wx * x + LEVEL_WEIGHT
    vy, vx = vy - v * y, vx - v * x
    rise = ((xx * vy - yx * vx) * y + (yy * vx - yx * vy) * x) / (yy * xx - yx * yx)
    return xp.where(good, shift, predicted + mean - rise)


def bounded(shift: Any, limits: tuple[float, float]) -> Any:
    if min(limits) == np.inf:
        return shift
    limit = np.array(limits, np.float32)[:, None, None]
    return xp.minimum(xp.maximum(shift, -limit), limit) + 0.0  # which makes -0.0 plain 0
