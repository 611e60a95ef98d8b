"""The weights on a reference's spectrum."""

import math
from typing import Any

import numpy as np

from arena.registration.translation.settings import FLOOR_RINGS, RADIAL_STEPS, RING_SCALE, RINGS, Settings


def coarse_weights(settings: Settings, ring_power: Any, ring_size: Any) -> Any:
    """Radial tables, (references, RADIAL_STEPS), from each ring's sum of |A|^2 and its number of bins.

    A table whitens the scene, fades where the scene sinks into the noise, and gives its reference a peak
    near 1. The arguments are (references, RINGS), NumPy's or traced.
    """
    xp = ring_power.__array_namespace__()

    def over_rings(values: Any) -> Any:
        return xp.where(used, values, 0).sum(-1, keepdims=True)

    def faded(radius: Any) -> Any:
        return xp.square(1 - xp.square(xp.square(xp.minimum(radius / settings.band, 1))))

    ring, used = xp.arange(RINGS), ring_power > 0
    radius, power = xp.square((ring + 0.5) / RING_SCALE), xp.where(used, ring_power / ring_size, 0)
    k, bins = math.pi * radius, over_rings(ring_size)
    outermost = used & (ring > xp.where(used, ring, 0).max(-1, keepdims=True) - FLOOR_RINGS)
    floor = xp.where(outermost, power, math.inf).min(-1, keepdims=True)
    noise = xp.maximum(floor, 1e-7 * power.max(-1, keepdims=True))
    # The padding adds bins, but no knowledge.
    independent = ring_size * (math.prod(settings.shape) / bins)
    signal = xp.maximum(power - noise * (1 + 3 / xp.sqrt(independent / 2)), 0)

    # Where nothing but the window stands above the floor, the scene itself is white.
    evidence = over_rings(
        xp.where(k * k > 9 * settings.softening, independent * signal / (signal + noise), 0)
    )
    signal = xp.maximum(signal, noise * (0.001 + 1 / (1 + xp.square(evidence / 10))))
    # Frames may be far noisier than the reference, which is often a mean of many.
    detail = over_rings(ring_size * signal * xp.square(xp.minimum(k / 0.3, 1))) / bins
    weight = signal / xp.square(signal + xp.maximum(4 * noise, 0.15 * detail))
    logarithm = xp.log(weight / over_rings(weight * faded(radius) * ring_power))

    # Linear between the middles of rings that have bins.
    steps = (xp.arange(RADIAL_STEPS) + 0.5) / RADIAL_STEPS
    nearness = xp.maximum(1 - abs(RING_SCALE * xp.sqrt(steps)[:, None] - (ring + 0.5)), 0)
    sums, shares = (
        (nearness * xp.where(used, values, 0)[:, None]).sum(-1) for values in (logarithm, xp.ones_like(power))
    )
    return xp.where(shares > 0, xp.exp(sums / shares) * faded(steps), 0).astype(np.float32)
