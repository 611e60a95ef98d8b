"""Telling apart the shifts that a circular correlation confuses. This runs on the host."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def choose_period(reference: NDArray[Any], moving: NDArray[Any], shift: NDArray[Any]) -> NDArray[Any] | None:
    """The shift, equal to `shift` modulo the shape, whose overlap correlates best; None if none does.

    Moved with wrapping around, the image's old borders cut it into one piece for each candidate.
    """
    if moving.dtype.char == "e":  # which SciPy cannot interpolate
        moving = moving.astype(np.float32)
    wrapped = ndimage.shift(moving, shift, mode="grid-wrap", order=3 if (shift % 1).any() else 0)
    choices = []
    for offset, side in zip(shift, reference.shape, strict=True):
        forward = offset % side
        border = round(forward)
        choices.append([(forward - side, slice(border)), (forward, slice(border, None))])
    best, best_score = None, -1.0
    for candidate in itertools.product(*choices):
        offsets, piece = zip(*candidate, strict=True)
        if reference[piece].size > 2:
            with np.errstate(all="ignore"):  # a flat piece scores NaN, which never wins
                score = np.corrcoef(reference[piece].ravel(), wrapped[piece].ravel())[0, 1].real
            if score > best_score:
                best, best_score = np.array(offsets), score
    return best
