"""The window on a frame, and the weights on a reference's spectrum."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.registration.translation.settings import (
    FLOOR_RINGS,
    RADIAL_STEPS,
    RING_SCALE,
    SHORTEST_AXIS,
    Settings,
)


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
