"""From a fit to estimates: how certain the corners are, and whether the match is real."""

from __future__ import annotations

import numpy as np

from arena.registration.rigid.newton import Model
from arena.registration.rigid.poses import LOG_SCALE, poses_from
from arena.registration.rigid.solver import SETTLED, Fit
from arena.registration.translation.validity import LARGEST_SIGMA, Estimates


def judged(fit: Fit, model: Model) -> Estimates:
    """A row for each frame: its pose, and then the same columns as for a shift."""
    poses = poses_from(*fit.motions)
    if not model.scales:
        poses[:, LOG_SCALE] = 0  # and not what rounding has left
    allowed = np.clip(poses[:, :2], np.negative(model.limits), model.limits)
    # What `max_shift` cuts off is an error too, and so is a step that the fit still wanted to take.
    variance = (
        fit.variance + np.square(poses[:, :2] - allowed).sum(1) + (fit.last_step > SETTLED) * fit.last_step**2
    )
    variance, poses[:, :2] = np.where(fit.matched, variance, np.inf), allowed
    valid = variance < LARGEST_SIGMA**2
    return np.column_stack([poses, np.sqrt(variance), fit.correlation, valid, np.ones(len(valid))])
