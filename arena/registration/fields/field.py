"""What `register_field` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Field:
    """The shifts of a grid of windows in n frames. For a single frame, the arrays have no leading axis.

    `centres`, (rows, columns, 2), are the windows' centres on the reference, as (row, column) in pixels.
    `shift`, (n, rows, columns, 2), is always finite: the reference at `p` is the frame at `p - shift`.
    `sigma`, `score` and `valid`, (n, rows, columns), are as in `Offsets`, and a shift that is not valid is
    filled in from those around it. `warp` needs only the first two, so the others may be left out.
    """

    __module__ = "arena"

    centres: NDArray[np.float64]
    shift: NDArray[np.float64]
    sigma: Any = None
    score: Any = None
    valid: Any = None
