"""What a measurement returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Offsets:
    """The measured shifts of n frames. For a single frame, the arrays have no leading axis.

    `shift` is (row, column) in pixels, or (plane, row, column) for volumes, to apply to the frame to put it
    on the reference; it is always finite. `sigma` is the expected distance from the true shift, in pixels,
    and infinite without a peak. `score`, from 0 to 1, is how well the phases of the two spectra agree at that
    shift. `valid` is False where the shift should not be trusted.
    """

    __module__ = "arena"

    shift: NDArray[np.float64]
    sigma: NDArray[np.float64]
    score: NDArray[np.float64]
    valid: NDArray[np.bool_]
