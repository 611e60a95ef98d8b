"""Template matching by normalised cross-correlation."""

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
from arena.signal.checks import refuse_non_finite, require_real, require_transformable
from arena.signal.filters import combined
from arena.signal.modes import Geometry

FLOAT64 = np.dtype(np.float64)
# A window that varies by less than this share of the image's RMS is lost in the FFT's rounding.
FLAT = 64 * float(np.finfo(FLOAT64).eps)
# The same under a mask, where squares go through the FFT, as a share of the largest distance from the mean.
FLAT_UNDER_A_MASK = 1e-6
# A marker for missing data has a least size, and no value lies between MARKER_GAP and a lesser share of it.
MARKER, MARKER_UNDER_A_MASK, MARKER_GAP = (1e9, 1e-6), (999, 1e-5), 1e-3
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


def _largest_below(image: Any, bound: Any) -> Any:
    return np.where((sizes := abs(image.astype(FLOAT64))) < bound, sizes, 0).max()


@compile
def _match(scores: Any, image: Any, template: Any, mask: Any = True, *, geometry: Geometry) -> Any:
    """Returns what shows whether the scores can be trusted. `lost` is the size of what was taken for flat."""
    if mask is True:
        _deviations(scores, image, template.shape)
    else:
        scores[...] = _masked_deviations(image, mask / mask.sum(), geometry)
    count, template = template.size if mask is True else mask.sum(), template.astype(FLOAT64)
    offsets = xp.where(mask, template - xp.where(mask, template, -np.inf).max(), 0)  # without a pedestal
    centred = xp.where(mask, offsets - offsets.sum() / count, 0)
    weights = centred / (xp.sqrt(xp.square(centred).sum()) * count**0.5)

    power, peak = xp.square(image.astype(FLOAT64)).sum(), abs(image.astype(FLOAT64)).max()
    varies = scores > FLAT * xp.sqrt(power / image.size)
    lost = xp.where(varies, 0, scores if mask is True else _largest_below(image, peak * MARKER_GAP)).max()
    scores[...] = xp.where(varies, xp.clip(combined(image, weights, geometry, FLOAT64) / scores, -1, 1), 0)
    return xp.stack([power, peak, lost, xp.square(offsets).sum()])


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
        counted = [] if mask is None else [_counted(call, mask, pattern.shape)]
        operands = [source, pattern, *counted]
        rooms = list(map(staged, operands, (result.dtype, FLOAT64, np.dtype(bool))))
        program = Program(call, _match, result, *rooms, geometry=geometry)
        own = result_room(output.buffer, result) if out is None else result  # `out` survives a refusal
        scratch, report, scores, *arrays = call.scratch(program.scratch, *program.results, own, *rooms)
        for room, data in zip(arrays, operands, strict=True):
            call.load(room, data)
        program.run(scratch, scores, *arrays, report)
        # Only what looks wrong in this report is fetched, to find the cause.
        power, peak, lost, contrast = call.get(report).tolist()
        if not LEAST_POWER <= contrast < math.inf:
            values = call.get(arrays[1])[*counted, ...].astype(FLOAT64)
            _refuse_unless_flat("template", values, contrast)
            raise ValueError(
                f"the template is flat (every value is {values.max():g}), so it correlates with "
                "nothing: choose a patch with some structure"
            )
        if peak and not LEAST_POWER <= power < math.inf:
            _refuse_unless_flat("image", call.get(arrays[0]), power)
        # Values far above all others leave the windows of those others to the FFT's rounding.
        least, share = MARKER if mask is None else MARKER_UNDER_A_MASK
        if lost and peak >= least:
            rest = _largest_below(call.get(arrays[0]), peak * MARKER_GAP) if mask is None else lost
            if rest < peak * share:
                raise ValueError(
                    f"the image has values of size {peak:g} beside others of at most {rest:g}, which they "
                    "drown: replace such markers, for example by the median of the others"
                )
        return output.finish(scores)


def _counted(call: Call, given: Any, shape: Shape) -> Any:
    mask = call.get(source) if isinstance(source := call.source(given), Span) else source
    if mask.shape != shape:
        raise ValueError(f"mask has shape {mask.shape}, but needs the template's, {shape}")
    if not np.isin(mask, (0, 1)).all() or not mask.any():
        raise ValueError("mask is true or 1 for some of the template's pixels, and false or 0 for any others")
    return mask != 0


def _refuse_unless_flat(name: str, values: Any, power: float) -> None:
    """`power`, a sum of their squares, is out of range."""
    refuse_non_finite(name, values)
    if not math.isfinite(power):
        raise ValueError(f"the squares of the {name}'s values overflow float64: scale it down")
    if values.min() < values.max():
        raise ValueError(f"the squares of the {name}'s values underflow float64: scale it up")
