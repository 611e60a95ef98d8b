"""The options of `register_field`, checked, and the passes that they call for."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.fft.sizes import fast_length
from arena.layout import Shape
from arena.registration.fields.grid import Grid, Windows
from arena.registration.flat_field import FlatField
from arena.registration.options import checked_options

OPTIONS = "max_shift", "mask", "despike", "flat", "dark"
SMALLEST_WINDOW = 16
# A smaller search window cannot tell its peak from chance. A larger one costs more than it adds, once binned.
SMALLEST_SEARCH, LARGEST_BINNED_SEARCH = 32, 64
REACH = 1 / 4  # the share of its size within which a search window finds a shift dependably


@dataclass(frozen=True)
class Plan:
    """All that decides the programs."""

    searches: tuple[Grid, ...]  # from fine to coarse; the first is not binned
    deforming: Grid  # the caller's windows, half a window apart, which carry the deformation
    reported: Grid
    limits: tuple[float, float]  # of the shift along each axis
    despike: bool


class Corrections(NamedTuple):
    mask: NDArray[np.bool_] | None
    tables: NDArray[Any] | None  # of the flat field


def checked_plan(shape: Shape, window: Any, step: Any, options: dict[str, Any]) -> tuple[Plan, Corrections]:
    if unknown := [name for name in options if name not in OPTIONS]:
        known = f"window, step, {', '.join(OPTIONS)}, arena and stream"
        raise TypeError(f"register_field has no option {', '.join(unknown)}; it has {known}")
    sizes = _pixel_counts(window, "window", SMALLEST_WINDOW)
    if any(size > side for size, side in zip(sizes, shape, strict=True)):
        raise ValueError(
            f"a window of {sizes[0]} x {sizes[1]} px is larger than frames of shape {shape}: "
            f"choose a smaller one, of at least {SMALLEST_WINDOW} px"
        )
    halves = sizes[0] // 2, sizes[1] // 2
    steps = halves if step is None else _pixel_counts(step, "step", 1)
    flat_field = FlatField.of(shape, options.get("flat"), options.get("dark"))
    checked = checked_options(
        (shape[0], shape[1]), **{name: options[name] for name in OPTIONS[:3] if name in options}
    )
    along_y, along_x = (
        limit if limit < side // 2 else math.inf for limit, side in zip(checked.limits, shape, strict=True)
    )
    limits = along_y, along_x
    grids = _grid(shape, sizes, halves), _grid(shape, sizes, steps)
    corrections = Corrections(checked.mask, None if flat_field is None else flat_field.tables)
    return Plan(_searches(shape, sizes, limits), *grids, limits, checked.despike), corrections


def _pixel_counts(given: Any, name: str, least: int) -> Shape:
    each = tuple(given) if np.iterable(given) else (given, given)
    if any(isinstance(count, bool) or not hasattr(count, "__index__") for count in each):
        raise TypeError(f"{name} is a whole number of pixels, or one for each axis, not {given!r}")
    counts = tuple(map(operator.index, each))
    if len(counts) != 2 or min(counts) < least:
        raise ValueError(f"{name} is one number, or (rows, columns), each {least} or more, not {given!r}")
    return counts


def _grid(shape: Shape, sizes: Shape, steps: Shape) -> Grid:
    down, across = map(Windows.across, shape, sizes, steps)
    return down, across


def _search_windows(side: int, window: int, binning: int) -> Windows:
    """Binned less, if the frame is too short for that."""
    size = max(window if binning == 1 else min(window, LARGEST_BINNED_SEARCH), SMALLEST_SEARCH)
    while binning > 1 and side // binning < SMALLEST_SEARCH:
        binning //= 2
    size = min(fast_length(size, even=True), side // binning)
    while size != fast_length(size, even=True):
        size -= 1
    # The outer windows go near the edges, even if all then overlap by more than half.
    room = side // binning - size
    steps = math.ceil(room / (size // 2)) if room > size // 8 else 0
    return Windows.across(side // binning, size, room // steps if steps else size, binning)


def _searches(shape: Shape, sizes: Shape, limits: tuple[float, float]) -> tuple[Grid, ...]:
    """Ever wider windows, until they reach the limits or cover the frame."""
    found: list[Grid] = []
    spans, binning = [0, 0], 1
    while binning < max(shape) and (
        not found or any(REACH * span < limit for span, limit in zip(spans, limits, strict=True))
    ):
        down, across = map(_search_windows, shape, sizes, (binning, binning))
        wider = [each.size * each.binning for each in (down, across)]
        if any(new >= 1.5 * old for new, old in zip(wider, spans, strict=True)):
            found.append((down, across))
            spans = wider
        binning *= 2 if binning < 4 else 4  # small steps near the end, where strain smears a peak the most
    return tuple(found)
