"""Template matching by normalised cross-correlation."""

from __future__ import annotations

import math
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.arena import Arena, allocator_for
from arena.compiled.function import compile
from arena.compiled.programs import Program, result_room, staged
from arena.layout import Layout, Shape, Span, working_dtype
from arena.numpy.joining import along
from arena.runtime.buffer import on_device
from arena.runtime.call import Call
from arena.runtime.output import Output
from arena.signal.checks import (
    Checks,
    count_on_host,
    refuse_non_finite,
    require_real,
    require_transformable,
)
from arena.signal.filters import combined
from arena.signal.modes import Geometry

FLOAT64 = np.dtype(np.float64)
# A window that varies by less than this share of the image's RMS is lost in the FFT's rounding.
FLAT = 64 * float(np.finfo(FLOAT64).eps)
# The same under a mask, where squares go through the FFT, as a share of the largest distance from the mean.
FLAT_UNDER_A_MASK = 1e-6
# A marker for missing data is at least this large, and no value lies between these two shares of it.
LEAST_MARKER = 1e9
MARKER_GAP = 1e-3, 1e-6
LEAST_POWER = 1e-280
PARTS = 4  # of a window, that are joined at once
MOST_STRIPS, LEAST_STRIP = 4, 1 << 16


def _pooled(moments: list[Any], count: int, side: int, axis: int) -> list[Any]:
    """The mean and the sum of squared deviations of each `side` neighbouring groups of `count` values.

    Parts are measured from the mean of the first, so a flat window gives exactly 0 whatever is beside it.
    `moments` has the same of each group, or only the means if those are single values.
    """
    if side == 1:
        return moments
    part, windows = side // PARTS if side >= 2 * PARTS else 1, moments[0].shape[axis] - side + 1
    wide, whole = _pooled(moments, count, part, axis), side - side % part
    (pivot, *scatters), *others = (
        [
            each[along(axis, start, start + windows)].astype(FLOAT64)
            for each in (wide if start < whole else moments)
        ]
        for start in (*range(0, whole, part), *range(whole, side))
    )
    steps = [mean - pivot for mean, *_ in others]
    weighted = [step if place < whole // part else step * (1 / part) for place, step in enumerate(steps, 1)]
    total, squares = reduce(add, weighted), reduce(add, map(mul, weighted, steps))
    shift = total * (part / side)
    within = scatters + [scatter for _, *rest in others for scatter in rest]
    return [pivot + shift, sum(within, (squares - total * shift) * (count * part))]


def _deviations(out: Any, image: Any, window: Shape) -> None:
    """Each window's standard deviation. Strips take turns in the memory for their moments."""
    strips = max(min(MOST_STRIPS, out.size // LEAST_STRIP, len(out) // window[0]), 1)
    rows = -(-len(out) // strips)
    for top in range(0, len(out), rows):
        moments = [image[top : top + rows + window[0] - 1]]
        for axis, side in enumerate(window):
            moments = _pooled(moments, math.prod(window[:axis]), side, axis)
        out[top : top + rows] = xp.sqrt(moments[-1] * (1 / math.prod(window)))


def _masked_deviations(image: Any, weights: Any, geometry: Geometry) -> Any:
    centred = image - image.mean(dtype=FLOAT64)
    reach = abs(centred).max()
    mean, square = (combined((centred / reach) ** power, weights, geometry, FLOAT64) for power in (1, 2))
    return xp.where(square - mean**2 > FLAT_UNDER_A_MASK**2, xp.sqrt(square - mean**2) * reach, 0)


@compile
def _match(scores: Any, image: Any, template: Any, mask: Any = True, *, geometry: Geometry) -> Any:
    """Returns what shows whether the scores can be trusted."""
    if mask is True:
        _deviations(scores, image, template.shape)
    else:
        scores[...] = _masked_deviations(image, mask / mask.sum(), geometry)
    count, template = template.size if mask is True else mask.sum(), template.astype(FLOAT64)
    offsets = xp.where(mask, template - xp.where(mask, template, -np.inf).max(), 0)  # without a pedestal
    centred = xp.where(mask, offsets - offsets.sum() / count, 0)
    weights = centred / (xp.sqrt(xp.square(centred).sum()) * count**0.5)

    power = xp.square(image.astype(FLOAT64)).sum()
    varies = scores > FLAT * xp.sqrt(power / image.size)
    lost = xp.where(varies, 0, scores).max()
    scores[...] = xp.where(varies, xp.clip(combined(image, weights, geometry, FLOAT64) / scores, -1, 1), 0)
    return xp.stack([power, lost, xp.square(offsets).sum()])


def match_template(
    image: Any,
    template: Any,
    *,
    mask: Any = None,
    out: Any = None,
    arena: Arena | None = None,
    stream: Any = None,
) -> Any:
    """The correlation coefficient of `template` with each window of `image` that holds it whole.

    Element (i, j) scores the window whose first corner is there, within [-1, 1]; a flat window scores 0.
    Both are real, with one to three axes. Sums are in float64, so a pedestal costs float32 data nothing.
    `mask` has the template's shape, and is true for the pixels that count.
    """
    with Call(allocator_for(arena, image, template, out, mask), stream, "match_template") as call:
        source, pattern = call.source(image), call.source(template)
        require_real({"image": source, "template": pattern})
        require_transformable({"image": source.shape, "template": pattern.shape})
        if any(side > room for side, room in zip(pattern.shape, source.shape, strict=True)):
            raise ValueError(
                f"a template of shape {pattern.shape} does not fit in an image of shape {source.shape}; "
                "the image comes first"
            )
        geometry = Geometry.of(source.shape, pattern.shape, "valid", correlates=True)
        result = Layout.of(geometry.out_shape, working_dtype(source.dtype))
        output = Output(call, out, result, on_device(image, template, mask))
        operands = [source, pattern, *([] if mask is None else [_counted(call, mask, pattern.shape)])]
        rooms = list(map(staged, operands, (result.dtype, FLOAT64, np.dtype(bool))))
        program, checks = Program(call, _match, result, *rooms, geometry=geometry), Checks(call)
        own = result_room(output.buffer, result) if out is None else result  # `out` survives a refusal
        scratch, slots, report, scores, *arrays = call.scratch(
            program.scratch, checks.layout, *program.results, own, *rooms
        )
        for room, data in zip(arrays, operands, strict=True):
            call.load(room, data)
        program.run(scratch, scores, *arrays, report)
        power, lost, contrast = call.get(report).tolist()
        if not LEAST_POWER <= contrast < math.inf:
            _refuse(call.get(arrays[1])[(*operands[2:], ...)].ravel(), contrast)
        checks.use(slots)
        _require_usable(checks, arrays[0], power, lost if mask is None else None)
        return output.finish(scores)


def _counted(call: Call, given: Any, shape: Shape) -> Any:
    mask = call.get(source) if isinstance(source := call.source(given), Span) else source
    if mask.shape != shape:
        raise ValueError(f"mask has shape {mask.shape}, but needs the template's, {shape}")
    if not np.isin(mask, (0, 1)).all() or not mask.any():
        raise ValueError("mask is true or 1 for some of the template's pixels, and false or 0 for any others")
    return mask != 0


def _refuse(template: Any, power: float) -> None:
    refuse_non_finite("template", count_on_host(template[None]), template.size)
    if (template == template[0]).all():
        raise ValueError(
            f"the template is flat (every value is {template[0]:g}), so it correlates with "
            "nothing: choose a patch with some structure"
        )
    _require_power("template", power)


def _require_power(name: str, power: float) -> None:
    if not math.isfinite(power):
        raise ValueError(f"the squares of the {name}'s values overflow float64: scale it down")
    if power < LEAST_POWER:
        raise ValueError(f"the squares of the {name}'s values underflow float64: scale it up")


def _require_usable(checks: Checks, image: Span, power: float, lost: float | None) -> None:
    def largest(below: float) -> float:
        checks.fold(np.maximum, _below, image, below)
        return checks.read()[0]

    if not LEAST_POWER <= power < math.inf:
        refuse_non_finite("image", checks.count_non_finite(image), image.size)
        for fold in (np.minimum, np.maximum):
            checks.fold(fold, np.positive, image)
        if len(set(checks.read())) > 1 or power > 1:  # a flat image has nothing to lose
            _require_power("image", power)
    # Values far above all others leave the windows of those others to the FFT's rounding.
    if power > LEAST_MARKER**2 and lost != 0 and (peak := largest(math.inf)) > LEAST_MARKER:
        rest = largest(peak * MARKER_GAP[0])
        if (lost or rest) and rest < peak * MARKER_GAP[1]:
            raise ValueError(
                f"the image has values of size {peak:g} beside others of at most {rest:g}, which they drown: "
                "replace such markers, for example by the median of the others"
            )


def _below(value: Any, bound: Any) -> Any:
    size = abs(value.astype(np.float64))
    return np.where(size < bound, size, 0.0)
