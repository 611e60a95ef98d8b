"""Template matching by normalised cross-correlation."""

from __future__ import annotations

import math
from typing import Any, TypeGuard

import numpy as np

from arena.arrays.arena import Arena, allocator_for
from arena.backends.protocol import Formula
from arena.layout import DType, Layout, Shape, Span, working_dtype
from arena.runtime.buffer import on_device
from arena.runtime.call import Call, Data
from arena.runtime.output import Output
from arena.signal.checks import Reductions, require_real, require_transformable
from arena.signal.modes import Geometry
from arena.signal.spectra import Transforms, cleared_window, embed, packed, remembered, unpacked, window
from arena.signal.steps import steps_for

FLOAT64 = np.dtype(np.float64)
# A window that varies by less than this share of the image's RMS is lost in the FFT's rounding.
FLAT = 64 * float(np.finfo(FLOAT64).eps)
# A marker for missing data is at least this large, and no value lies between these two shares of it.
LEAST_MARKER = 1e9
MARKER_GAP = 1e-3, 1e-6
LEAST_POWER = 1e-280


def match_template(
    image: Any, template: Any, *, out: Any = None, arena: Arena | None = None, stream: Any = None
) -> Any:
    """The correlation coefficient of `template` with each window of `image` that holds it whole.

    Element (i, j) scores the window whose first corner is there, within [-1, 1]; a flat window scores 0.
    Both are real, with one to three axes. Sums are in float64, so a pedestal costs float32 data nothing.
    """
    with Call(allocator_for(arena, image, template, out), stream, "match_template") as call:
        source, pattern = call.source(image), call.source(template)
        require_real({"image": source, "template": pattern})
        lengths, result, passes = _layouts(source.shape, pattern.shape, source.dtype)
        output = Output(call, out, result, on_device(image, template))
        transforms, reductions = Transforms(call, lengths, FLOAT64), Reductions(call)
        for_moments = [target for _, target in passes[:-1]]
        for_fft = [transforms.buffer, transforms.buffer, transforms.work, reductions.layout]
        scores, block, pixels, patch = call.scratch(
            output.buffer,
            packed([result, *for_moments], [result, *for_fft]),
            source if _is_packed(source, result.dtype) else Layout.of(source.shape, result.dtype),
            pattern if isinstance(pattern, Span) else Layout.of(pattern.shape, FLOAT64),
        )
        for span, data in ((pixels, source), (patch, pattern)):
            if span is not data:
                call.load(span, data)

        # The long steps come first, so that a GPU is busy while the short ones are queued.
        deviations, *between = unpacked(block, [result, *for_moments])
        steps, moments = steps_for(call.backend), pixels
        for (read, written), target in zip(passes, [*between, deviations], strict=True):
            steps.window_moments(moments.as_layout(read), target.as_layout(written), call.stream)
            moments = target
        _, sums, weights, work, slots = unpacked(block, [result, *for_fft])
        embed(call, sums, pixels)
        transforms.forward(sums, work)

        reductions.use(slots)
        pivot = window(patch, (1,) * patch.ndim)  # sums from here do not feel a pedestal, and are 0 if flat
        statistics = (
            reductions.sum(_offset, patch, pivot),
            reductions.sum(_square, patch, pivot),
            float(patch.size),
        )
        call.map(_weight, cleared_window(call, weights, patch.shape), patch, pivot, *statistics)
        transforms.forward(weights, work)
        transforms.multiply(sums, sums, weights, conjugate=True)
        transforms.inverse(sums, work)
        power = reductions.sum(_square, pixels, 0.0)

        if out is not None:  # else nothing is lost by queuing the work before waiting for the sums
            _require_usable(call, reductions, pixels, patch, deviations)
        call.map(_score, scores, window(sums, result.shape), deviations, power, FLAT**2 / pixels.size)
        if out is None:
            _require_usable(call, reductions, pixels, patch, deviations)
        return output.finish(scores)


@remembered
def _layouts(
    shape: Shape, template_shape: Shape, dtype: DType
) -> tuple[Shape, Layout, list[tuple[Layout, Layout]]]:
    """The FFT's size, the result, and what `window_moments` reads and writes for each axis, last first."""
    require_transformable({"image": shape, "template": template_shape})
    if any(side > room for side, room in zip(template_shape, shape, strict=True)):
        raise ValueError(
            f"a template of shape {template_shape} does not fit in an image of shape {shape}; "
            "the image comes first"
        )
    geometry = Geometry.of(shape, template_shape, "valid", correlates=True)
    result = Layout.of(geometry.out_shape, working_dtype(dtype))
    passes: list[tuple[Layout, Layout]] = []
    for axis in reversed(range(len(shape))):
        outer, inner = math.prod(shape[:axis]), math.prod(result.shape[axis + 1 :])
        read = Layout.of((outer, shape[axis], inner), np.complex128 if passes else result.dtype)
        passes += [
            (read, Layout.of((outer, result.shape[axis], inner), np.complex128 if axis else result.dtype))
        ]
    return geometry.lengths, result, passes


def _is_packed(data: Data, dtype: DType) -> TypeGuard[Span]:
    return isinstance(data, Span) and data.dtype == dtype and data.contiguous


def _require_usable(
    call: Call, reductions: Reductions, image: Span, template: Span, deviations: Span
) -> None:
    _, template_power, image_power = reductions.read()
    for name, data, power in (("image", image, image_power), ("template", template, template_power)):
        if not math.isfinite(power):
            reductions.watch(name, data)
            reductions.require_finite()
            raise ValueError(f"the squares of the {name}'s values overflow float64: scale it down")
        if power < LEAST_POWER and _largest(reductions, _distance, data, window(data, (1,) * data.ndim)):
            raise ValueError(f"the squares of the {name}'s values underflow float64: scale it up")
    if image_power > LEAST_MARKER**2:
        _refuse_markers(reductions, image, image_power, deviations)
    if not template_power:
        raise ValueError(
            f"the template is flat (every value is {call.get(template).flat[0]:g}), so it correlates with "
            "nothing: choose a patch with some structure"
        )


def _refuse_markers(reductions: Reductions, image: Span, power: float, deviations: Span) -> None:
    """Values far above all others leave the windows of those others to the FFT's rounding."""
    peak = _largest(reductions, _distance, image, 0.0)
    rest = _largest(reductions, _below, image, peak * MARKER_GAP[0])
    lost = _largest(reductions, _below, deviations, FLAT * math.sqrt(power / image.size))
    if lost and peak > LEAST_MARKER and rest < peak * MARKER_GAP[1]:
        raise ValueError(
            f"the image has values of size {peak:g} beside others of at most {rest:g}, which they drown: "
            "replace such markers, for example by the median of the others"
        )


def _largest(reductions: Reductions, formula: Formula, data: Span, operand: Span | float) -> float:
    reductions.fold(np.maximum, formula, data, operand)
    return reductions.read()[0]


def _distance(value: Any, pivot: Any) -> Any:
    return abs(_offset(value, pivot))


def _below(value: Any, bound: Any) -> Any:
    size = abs(value.astype(np.float64))
    return np.where(size < bound, size, 0.0)


def _offset(value: Any, pivot: Any) -> Any:
    return value.astype(np.float64) - pivot


def _square(value: Any, pivot: Any) -> Any:
    return np.square(_offset(value, pivot))


def _weight(value: Any, pivot: Any, total: Any, squares: Any, count: Any) -> Any:
    """What, correlated with a window and divided by its standard deviation, gives the coefficient."""
    return (_offset(value, pivot) - total / count) / np.sqrt(squares * count - total * total)


def _score(weighted_sum: Any, deviation: Any, image_power: Any, flat_share: Any) -> Any:
    coefficient = np.minimum(np.maximum(weighted_sum / deviation, -1.0), 1.0)
    return np.where(np.square(deviation.astype(np.float64)) > flat_share * image_power, coefficient, 0.0)
