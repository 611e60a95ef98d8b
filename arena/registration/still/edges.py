"""The edges of an image that no lens would draw: those of a flat region, and corners one pixel sharp.

Most references have too few to matter. Knowing that once spares all their frames any further look.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.protocol import Formula
from arena.layout import Layout, Span
from arena.registration.bad_pixels import gap_value, marked
from arena.registration.frames import Reader
from arena.registration.packing import Packing
from arena.runtime.call import Call
from arena.runtime.reductions import Reductions

LEAST_SIDE = 8
# Heights are in typical steps: the geometric mean of |dy| + |dx| where that is not 0, from so many samples.
STEP_SAMPLES = 2**12
HIGHEST = 127
# A rim is this many equal pixels in a line, beside as many that differ by this height.
RUN = 4
LEAST_RIM = 1.2
# At a corner, the step along each axis exceeds this many times the one before it by this height.
ABRUPT = 3
LEAST_CORNER = 3
# Edges matter from this sum of squared heights for each pixel that varies.
LEAST_ENERGY = 0.003


class Edges(NamedTuple):
    """The image, with NaN for its holes, and the pixels on its edges."""

    image: NDArray[Any]
    step: float
    places: NDArray[np.intp]  # (2, n)
    energy: NDArray[np.float64]


def _step(pixel: Any, right: Any, below: Any) -> Any:
    return abs(right - pixel) + abs(below - pixel)


def _varies(*pixels: Any) -> Any:
    step = _step(*pixels)
    return (step > 0) & np.isfinite(step)


def _log_step(*pixels: Any) -> Any:
    return np.where(_varies(*pixels), np.log(_step(*pixels)), 0)


def _corner(step: Any, pixel: Any, left: Any, far_left: Any, up: Any, far_up: Any, right: Any) -> Any:
    """The height of a top left corner, as a lone spike has one. A star's flank goes on rising instead."""
    rise = abs(pixel - left)
    across, down = rise - ABRUPT * abs(left - far_left), abs(pixel - up) - ABRUPT * abs(up - far_up)
    height = np.minimum(across, down) / step
    return np.where((height > LEAST_CORNER) & ~(abs(right - left) > rise), np.minimum(height, HIGHEST), 0)


def _is_rim(flat: Sequence[Any], beside: Sequence[Any]) -> Any:
    tests = [*(pixel == flat[0] for pixel in flat[1:]), *(pixel != flat[0] for pixel in beside)]
    return functools.reduce(np.logical_and, tests)


def _rim(step: Any, *pixels: Any) -> Any:
    """The height between two runs that lie side by side: positive if the first is flat, else negative."""
    first, second = pixels[:RUN], pixels[RUN:]
    rises = [one - other for one, other in zip(first, second, strict=True)]
    height = np.minimum(abs(sum(rises[1:], rises[0])) / step / RUN, HIGHEST)
    return _signed(height, first, second)


def _end(step: Any, *pixels: Any) -> Any:
    """The same between two runs in one line, which finds a rim at any slant. A lens draws no such end."""
    first, second = pixels[RUN - 1 :: -1], pixels[RUN:]
    onward = abs(first[1] - first[0]) + abs(second[1] - second[0])
    height = np.minimum((abs(first[0] - second[0]) - ABRUPT * onward) / step, HIGHEST)
    return _signed(height, first, second)


def _signed(height: Any, first: Sequence[Any], second: Sequence[Any]) -> Any:
    signed = np.where(_is_rim(first, second), height, np.where(_is_rim(second, first), -height, 0))
    return np.where(height > LEAST_RIM, signed, 0)


def _energy(height: Any, weight: Any) -> Any:
    return np.square(height.astype(np.float32)) * weight


def _corner_operands(image: Any) -> list[Any]:
    rows, columns = image.shape
    offsets = (0, 0), (0, -1), (0, -2), (-1, 0), (-2, 0), (0, 1)
    return [image[2 + y : rows + y, 2 + x : columns - 1 + x] for y, x in offsets]


def corners_of(image: NDArray[Any], step: float) -> NDArray[np.bool_]:
    """The corners of all four kinds, of an image on the host."""
    found = np.zeros(image.shape, bool)
    with np.errstate(all="ignore"):
        for axes in ((), (0,), (1,), (0, 1)):
            np.flip(found, axes)[2:, 2:-1] |= _corner(step, *_corner_operands(np.flip(image, axes))) > 0
    return found


class _Search(NamedTuple):
    formula: Formula
    operands: list[Span]  # with addresses counted from the image's
    heights: Layout
    origin: tuple[int, int]  # the pixel that the first height stands for
    pitch: tuple[int, int]
    across: tuple[int, int]  # from there to the pixel that a negative height stands for


@functools.lru_cache(maxsize=64)
def _searches(layout: Layout) -> tuple[list[Span], list[_Search]]:
    """The operands of `_step`, and the searches. Slicing spans would take longer than a GPU's work."""
    image, (rows, columns) = Span(0, layout), layout.shape
    apart = math.isqrt(image.size // STEP_SAMPLES) | 1
    samples = [
        image[y : rows - 1 + y : apart, x : columns - 1 + x : apart] for y, x in ((0, 0), (0, 1), (1, 0))
    ]
    pitch = min(max(min(rows, columns) // 64, RUN), 4 * RUN)
    runs = [(side, place) for side in (0, 1) for place in range(RUN)]
    level = [image[y : rows - 1 + y, x : columns - RUN + 1 + x : pitch] for y, x in runs]
    upright = [image[y : rows - RUN + 1 + y : pitch, x : columns - 1 + x] for x, y in runs]
    down = [image[y : rows - 2 * RUN + 1 + y, ::pitch] for y in range(2 * RUN)]
    along = [image[::pitch, x : columns - 2 * RUN + 1 + x] for x in range(2 * RUN)]
    kinds = (
        (_corner, _corner_operands(image), (2, 2), (1, 1), (0, 0)),
        (_rim, level, (0, 1), (1, pitch), (1, 0)),
        (_rim, upright, (1, 0), (pitch, 1), (0, 1)),
        (_end, down, (RUN - 1, 0), (1, pitch), (1, 0)),
        (_end, along, (0, RUN - 1), (pitch, 1), (0, 1)),
    )
    return samples, [
        _Search(formula, operands, Layout.of(operands[0].shape, np.int8), *places)
        for formula, operands, *places in kinds
    ]


def find_edges(call: Call, reader: Reader, index: int, mask: Any, *, has_holes: bool) -> Edges | None:
    """One frame's edges, or None if they are too weak to matter. This makes the call's one request."""
    if len(reader.shape) != 2 or min(reader.shape) < LEAST_SIDE:
        return None
    gap, reductions = gap_value(reader.dtype), Reductions(call)
    layout = Layout.of(reader.shape, gap.dtype)
    samples, searches = _searches(layout)
    packing = Packing(reductions.layout, *(search.heights for search in searches))
    buffer, good, converted, block = call.scratch(
        reader.buffer_layout(1),
        None if mask is None else Layout.of(reader.shape, bool),
        layout if has_holes or reader.dtype != gap.dtype else None,
        packing.layout,
    )
    slots, *heights = packing.spans(block)
    image = reader.read(index, index + 1, buffer).as_layout(Layout.of(reader.shape, reader.dtype))
    if good is not None:
        call.load(good, mask)
    if converted is not None:
        call.map(marked, converted, image, gap, np.True_ if good is None else good)
        image = converted

    def placed(views: list[Span]) -> list[Span]:
        return [Span(image.address + view.address, view.layout) for view in views]

    reductions.use(slots)
    for formula in (_varies, _log_step):
        reductions.sum(formula, *placed(samples))
    varying, logs = reductions.read()
    if not varying:
        return None
    step = math.exp(logs / varying)
    for search, target in zip(searches, heights, strict=True):
        call.map(search.formula, target, step, *placed(search.operands))
        reductions.sum(_energy, target, float(math.prod(search.pitch)))
    if sum(reductions.read()) < LEAST_ENERGY * image.size * varying / samples[0].size:
        return None
    places, energy = zip(*map(_listed, searches, map(call.get, heights)), strict=True)
    return Edges(call.get(image), step, np.concatenate(places).T, np.concatenate(energy))


def _listed(search: _Search, heights: NDArray[np.int8]) -> tuple[NDArray[Any], NDArray[Any]]:
    found = np.flatnonzero(heights != 0)
    height, cells = heights.ravel()[found], np.stack(np.unravel_index(found, heights.shape), 1)
    places = search.origin + cells * search.pitch + (height < 0)[:, None] * search.across
    return places, _energy(height, math.prod(search.pitch)).astype(float)
