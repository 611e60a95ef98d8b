"""The still structure of a stack that has no reference yet."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.registration.frames import Stack
from arena.registration.options import Options
from arena.registration.still.structure import Look, StillStructure
from arena.registration.translation.measurer import estimator_for, structure_in
from arena.registration.translation.stack_passes import measure
from arena.registration.translation.validity import as_offsets
from arena.registration.workspace import Workspace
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
    """The still structure that most frames share and none has moved, or None."""

    work = Workspace(allocator, stream, options.shape)

    def frame(index: int) -> Stack:
        return Stack(work.frames(stack, index, index + 1)[0], None)

    def moved(structure: StillStructure, image: Stack, index: int, look: Look) -> bool:
        if look.shown[0] and not look.stirring[0]:
            return False
        estimator = estimator_for(allocator, stream, image, options)
        found = as_offsets(measure(allocator, stream, estimator, image, stack, np.array([index])))
        return bool(found.valid[0] and structure.moved_by(look.changes, found.shift[:, -2:])[0])

    probes = np.unique(np.linspace(0, stack.count - 1, PROBES).round().astype(int)).tolist()
    for index in probes[: (len(probes) + 1) // 2]:
        image = frame(index)
        if (structure := structure_in(allocator, stream, image, options.mask)) is None:
            continue
        # The planes of volumes need not share one value.
        looks, same = {}, np.full(structure.image.shape, stack.axes == 2)
        for other in (each for each in probes if each != index):
            plane = Stack(work.on_host(frame(other).middle_planes().data))
            with Call(allocator, stream, LABEL) as call:
                looks[other] = look = structure.look(call, plane)
            if look.shown[0]:
                same &= plane.data == structure.image
        if 2 * sum(look.shown[0] for look in looks.values()) >= max(len(looks), 1):
            moves = (moved(structure, image, other, look) for other, look in looks.items())
            return None if any(moves) else _overlay(structure, same, options.despike)
    return None
