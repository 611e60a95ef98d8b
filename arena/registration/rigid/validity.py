"""From a fit to estimates: how certain the corners are, and whether the match is real."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from arena.layout import Shape
from arena.registration.offsets import Offsets, RigidOffsets, rigid_offsets
from arena.registration.rigid.solver import Fit
from arena.registration.translation.validity import LARGEST_SIGMA, LEAST_SIGMA

LEAST_MATCH = 6.0

Y, X, ANGLE, SCALE, SIGMA, SCORE, VALID = COLUMNS = range(7)


def judged(fit: Fit, limits: Sequence[float]) -> NDArray[np.float64]:
    """A row of COLUMNS for each frame."""
    linear, shift = fit.motions
    found = np.stack([shift.real, shift.imag], 1)
    allowed = np.clip(found, np.negative(limits), limits)
    # What `max_shift` cuts off is an error too, and so is a step that was not taken.
    variance = fit.variance + np.square(found - allowed).sum(1) + np.square(np.maximum(fit.last_step - 0.02, 0))
    valid = (fit.match > LEAST_MATCH) & (variance < LARGEST_SIGMA**2)
    angle, scale = 0 - np.angle(linear, deg=True), 1 / abs(linear)
    return np.column_stack([allowed, angle, scale, np.sqrt(variance + LEAST_SIGMA**2), fit.correlation, valid])


def as_offsets(rows: NDArray[np.float64], shape: Shape) -> RigidOffsets:
    """From rows, or from one row."""
    shift, sigma, score = rows[..., :ANGLE].copy(), rows[..., SIGMA].copy(), rows[..., SCORE].copy()
    plain = Offsets(shift, sigma, score, rows[..., VALID].astype(bool))
    return rigid_offsets(plain, rows[..., ANGLE], rows[..., SCALE], shape)
