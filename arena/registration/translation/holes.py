"""The holes of a reference: where they are, and the weights that keep the refining passes away from them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.layout import Layout, Span
from arena.registration.bad_pixels import gap_value, has_value, may_have_holes
from arena.registration.frames import Reader
from arena.runtime.call import Call

# The weights are 0 where a Laplacian would read a hole, and rise over two box blurs. These are tried in turn:
# (the width under which holes are left to the filling, the radius of the blurs).
TRIES = ((1, 2), (1, 1), (2, 2), (2, 1), (3, 2), (5, 2), (9, 2))
# The share of the good pixels that the weights must keep.
LEAST_KEPT = 0.4


def _is_hole(pixel: Any, gap: Any) -> Any:
    return ~has_value(pixel, gap, True)


def find_holes(call: Call, reader: Reader, index: int) -> NDArray[np.bool_] | None:
    """Where one frame has no value, or None. This makes the call's one request for scratch."""
    if not may_have_holes(reader.dtype):
        return None
    frame, gap = reader.data(index, index + 1), gap_value(reader.dtype)
    if isinstance(frame, Span) and call.backend.name == "cuda":
        found, work = call.scratch(Layout.of((), bool), call.backend.reduce_work)
        call.reduce(np.maximum, _is_hole, found, frame, gap, work=work)
        if not call.get(found):
            return None
    pixels = (call.get(frame) if isinstance(frame, Span) else frame)[0]
    holes: NDArray[np.bool_] = ~np.isfinite(pixels) if reader.dtype.kind == "f" else pixels == gap
    return holes if holes.any() else None


def weights_around(good: NDArray[np.bool_]) -> NDArray[np.float32] | None:
    """Weights that fall smoothly from 1 to 0 around the holes, or None if they would leave too little."""
    from scipy import ndimage

    for width, radius in TRIES:
        cores = ~ndimage.maximum_filter(good, width)
        if not cores.any():
            break
        weights = np.float32(1) - ndimage.maximum_filter(cores, (width | 1) + 4 * radius + 2)
        for _ in range(2):
            weights = ndimage.uniform_filter(weights, 2 * radius + 1)
        if weights.sum() > LEAST_KEPT * good.sum():
            return np.asarray(np.maximum(weights, 0), np.float32)
    return None
