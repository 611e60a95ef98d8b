"""The still structure of a stack that has no reference yet."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.layout import Span
from arena.registration.frames import Reader, Stack
from arena.registration.options import Options
from arena.registration.still.edges import find_edges
from arena.registration.still.structure import StillStructure
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call

LABEL = "build_reference"
# So many frames, spread over the stack, speak for it. Any few of them may be blank.
PROBES = 5


class Overlay(NamedTuple):
    pixels: NDArray[np.bool_]  # what is masked while frames are measured and added
    # What a mean then gets there, so that frames can be measured against it: the value that they all have,
    # or infinity for their plain mean. It is NaN elsewhere.
    values: NDArray[Any]


def _overlay(structure: StillStructure, same: NDArray[np.bool_], despike: bool) -> Overlay:
    from scipy import ndimage

    kept = ndimage.binary_opening(structure.pixels, np.ones((3, 3))) if despike else structure.pixels
    return Overlay(structure.pixels, np.where(kept, np.where(same, structure.image, np.inf), np.nan))


def find_overlay(allocator: Allocator, stream: Any, stack: Stack, options: Options) -> Overlay | None:
    """The still structure that most frames share, or None."""

    def frame(index: int) -> NDArray[Any]:
        with Call(allocator, stream, LABEL) as call:
            data = Reader(call, stack).data(index, index + 1)
            pixels: NDArray[Any] = (call.get(data) if isinstance(data, Span) else data)[0]
            return pixels

    probes = np.unique(np.linspace(0, stack.count - 1, PROBES).round().astype(int)).tolist()
    for index in probes[: (len(probes) + 1) // 2]:
        with Call(allocator, stream, LABEL) as call:
            edges = find_edges(call, Reader(call, stack), index, options.mask, has_holes=True)
        if edges is None:
            continue
        structure, agreeing, same = StillStructure(edges), 0, np.ones(edges.image.shape, bool)
        for pixels in map(frame, probes):
            with Call(allocator, stream, LABEL) as call:
                if structure.shown_by(call, Stack(pixels))[0]:
                    agreeing, same = agreeing + 1, same & (pixels == edges.image)
        if 2 * agreeing >= max(len(probes) - 1, 1):
            return _overlay(structure, same, options.despike)
    return None
