"""Template matching by normalised cross-correlation."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from arena.core.call import Call
from arena.core.leased import on_device
from arena.fft._common import working_dtype
from arena.layout import Layout, Shape, Span
from arena.pipelines._spectra import Transforms, embed, packed, unpacked, window
from arena.pipelines._sweep import Sweep
from arena.pipelines._tally import Tally, finite_on_host, require_real, require_transformable

if TYPE_CHECKING:
    from arena.core.arena import Arena

__all__ = ["match_template"]

# A window that varies by less than this share of the image's RMS is lost in the FFT's rounding.
FLAT = 64 * float(np.finfo(np.float64).eps)


def match_template(
    image: Any, template: Any, *, out: Any = None, arena: Arena | None = None, stream: Any = None
) -> Any:
    """The correlation coefficient of `template` with each window of `image` that holds it whole.

    Element (i, j) scores the window whose first corner is there, within [-1, 1]; a flat window scores 0.
    Both are real, with one to three axes. Sums are in float64, so a pedestal costs float32 data nothing.
    """
    with Call(arena, stream, "match_template", image, template, out) as call:
        source, pattern = call.source(image), call.source(template)
        require_transformable({"image": source.shape, "template": pattern.shape})
        require_real({"image": source, "template": pattern})
        if any(side > room for side, room in zip(pattern.shape, source.shape, strict=True)):
            raise ValueError(
                f"a template of shape {pattern.shape} does not fit in an image of shape {source.shape}; "
                "the image comes first"
            )
        weights = _weights(finite_on_host(call, "template", pattern))
        sweep = Sweep.of(source.shape, pattern.shape, "valid", correlates=True)
        dtype = working_dtype(source.dtype)
        output = call.output(out, Layout.of(sweep.out_shape, dtype), on_device(image, template))

        transforms = Transforms(call, sweep.lengths, np.dtype(np.float64))
        tally = Tally(call, source.shape)
        for_fft, for_moments = [transforms.buffer, transforms.work], _moments(source.shape, sweep.out_shape)
        usable = isinstance(source, Span) and source.contiguous and source.dtype == dtype
        scores, pixels, sums, shared, counts = call.scratch(
            output.buffer,
            source if usable and isinstance(source, Span) else Layout.of(source.shape, dtype),
            transforms.buffer,
            packed(for_fft, for_moments),
            tally.layout,
        )
        tally.use(counts)
        call.load(pixels, source)
        tally.sum(_square, pixels)

        spectrum, work = unpacked(shared, for_fft)
        for buffer, data in ((spectrum, weights), (sums, pixels)):
            embed(call, buffer, data)
            transforms.forward(buffer, work)
        transforms.multiply(sums, sums, spectrum, conjugate=True)
        transforms.inverse(sums, work)

        (power,) = tally.read()  # late, so that the device has work meanwhile, but before `out` is written
        if not math.isfinite(power):
            tally.require_finite({"image": pixels})
            raise ValueError("the squares of the image's values overflow float64: scale it down")
        _deviations(call, pixels, [*unpacked(shared, for_moments), scores])
        call.map(_score, scores, window(sums, sweep.out_shape), scores, FLAT * math.sqrt(power / pixels.size))
        return output.finish(scores)


def _weights(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """What, correlated with a window and divided by its standard deviation, gives the coefficient."""
    least, most = weights.min(), weights.max()
    if least == most:
        raise ValueError(
            f"the template is flat (every value is {least:g}), so it correlates with nothing: "
            "choose a patch with some structure"
        )
    weights -= least  # before the mean, whose rounding would otherwise be that of the pedestal
    weights /= most - least
    weights -= weights.mean()
    weights /= math.sqrt(np.square(weights).sum() * weights.size)
    return weights


def _moments(shape: Shape, out_shape: Shape) -> list[Layout]:
    """What lies between the passes of `_deviations`."""
    axes = range(len(shape) - 1, 0, -1)
    return [Layout.of((*shape[:axis], *out_shape[axis:]), np.complex128) for axis in axes]


def _deviations(call: Call, source: Span, targets: list[Span]) -> None:
    """Each window's standard deviation, into the last target: one pass for each axis, the last first."""
    for axis, target in zip(reversed(range(source.ndim)), targets, strict=True):
        call.backend.steps().window_moments(_around(source, axis), _around(target, axis), call.stream)
        source = target


def _around(span: Span, axis: int) -> Span:
    shape = (math.prod(span.shape[:axis]), span.shape[axis], math.prod(span.shape[axis + 1 :]))
    return span.as_layout(Layout.of(shape, span.dtype))


def _square(value: Any) -> Any:
    return value.astype(np.float64) * value


def _score(weighted_sum: Any, deviation: Any, flat: Any) -> Any:
    coefficient = np.minimum(np.maximum(weighted_sum / deviation, -1.0), 1.0)
    return np.where(deviation > flat, coefficient, 0.0)
