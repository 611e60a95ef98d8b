"""A refining pass: windows that follow the shift, and rings weighted by their measured coherence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.compiled.function import compile
from arena.registration.translation.compiled import grid
from arena.registration.translation.compiled.rings import Rings, power
from arena.registration.translation.records import total, triangle
from arena.registration.translation.settings import (
    FINE_LOW_PASS,
    FINE_TAPER,
    LONGEST_FINE_STEP,
    PATTERN_DAMPING,
    PATTERN_RING,
    RING_FLOOR,
    SIGNIFICANCE,
    SPECTRUM_FLOOR,
    Settings,
)


@compile
def refined_records(
    records: Any, references: Any, signals: Any, table: Any, weights: Any = None, *, settings: Settings
) -> Any:
    """The records after one more Newton step. `weights` fall to 0 around the holes that all frames share."""
    record, rings = grid.as_record(records, settings), Rings(table, settings, inside=True)
    reach = [xp.clip(by, -side / 2, side / 2) for by, side in zip(record.shift, settings.shape, strict=True)]
    fixed = _spectrum(references, reach, weights, settings)
    moved = _spectrum(signals, [-by for by in reach], weights, settings)
    a, b, ks, pairs = rings.take(fixed), rings.take(moved), rings.k, triangle(range(len(reach)))

    def patterned(values: Any) -> Any:
        """In the bins that a camera's fixed pattern reaches, which is alike in all planes of a volume."""
        return values if len(ks) == 2 else xp.where(ks[0] == 0, values, 0)

    angle = total(k * by[:, None, None] for k, by in zip(ks, record.shift, strict=True))
    cosine, sine, cross = xp.cos(angle), xp.sin(angle), a * b.conj()
    still, turned = cross.real * rings.weight, cross.imag * rings.weight
    coherent, stray = still * cosine - turned * sine, still * sine + turned * cosine
    low_pass, reached = xp.exp(-FINE_LOW_PASS * total(map(xp.square, ks))), patterned(rings.count)
    height, phase, pull = coherent * low_pass, stray * low_pass, sine * (reached * low_pass)
    noise = xp.square(phase) / xp.maximum(rings.count, 1)
    products = [ks[row] * ks[column] for row, column in pairs]
    terms = (
        [power(a) * rings.weight, power(b) * rings.weight, coherent],
        [cosine * reached, sine * sine * reached, patterned(stray * sine)],
        [height, *(height * each for each in products)],
        [noise, *(noise * each for each in products)],
        [phase * k for k in ks],
        [pull * k for k in ks],
    )
    of_rings, of_pattern, heights, noises, phases, pulls = ([term.sum(1) for term in kind] for kind in terms)

    size, pattern_size = (rings.totals(each[None].sum(1)) for each in (rings.count, reached))
    of_rings, of_pattern = ([rings.totals(each) for each in kind] for kind in (of_rings, of_pattern))
    pattern = _pattern_power(pattern_size, *of_pattern[1:])
    gains = _weigh_rings(size, of_rings, pattern * of_pattern[0], settings.filled)
    gain = rings.spread(gains)
    top, *curvature = ((gain * each).sum(1).astype(np.float32) for each in heights)
    residual, *scatter = ((gain * gain * each).sum(1) / settings.filled for each in noises)
    slope = [(gain * (pattern * theirs - ours)).sum(1) for ours, theirs in zip(phases, pulls, strict=True)]
    dome = dict(zip(pairs, curvature, strict=True))
    step = grid.newton_step(slope, dome, settings, LONGEST_FINE_STEP)
    refined = record._replace(
        shift=[old + by for old, by in zip(record.shift, step, strict=True)],
        height=top,
        curvature=dome,
        scatter=dict(zip(pairs, scatter, strict=True)),
        residual=residual,
        step=step,
    )
    return grid.as_rows([each.astype(np.float32) for each in refined.columns()])


def _spectrum(signals: Any, shifts: Sequence[Any], weights: Any, settings: Settings) -> Any:
    if weights is not None:
        signals = signals * grid.moved_weights(weights, shifts, settings)
    signals = xp.broadcast_to(signals, (len(shifts[0]), *signals.shape[1:]))
    return grid.spectrum(signals, settings, settings.periods[-1] // 2 + 1, FINE_TAPER, shifts)


def _pattern_power(size: Any, squared_sines: Any, strays: Any) -> Any:
    """Of the white pattern that does not move, whose stray part is that times the sine. A scene has none."""
    strays, norm = (
        each[:, PATTERN_RING:].sum(1, keepdims=True)
        for each in (strays, squared_sines + PATTERN_DAMPING * size)
    )
    return xp.maximum(strays / xp.maximum(norm, PATTERN_DAMPING), 0)


def _weigh_rings(size: Any, sums: Sequence[Any], pattern: Any, filled: float) -> Any:
    """`pattern` is the fixed pattern's part of each ring's coherent sum."""
    size = xp.maximum(size, 1)
    power_a, power_b, coherent = (each / size for each in sums)
    both, signal = xp.sqrt(power_a * power_b), coherent - pattern / size
    noise = xp.maximum(both - signal, RING_FLOOR * both) + SPECTRUM_FLOOR * both.max(1, keepdims=True)
    signal -= SIGNIFICANCE * noise / xp.sqrt(size * filled)
    return xp.where(signal > 0, signal / (noise * (2 * signal + noise)), 0)
