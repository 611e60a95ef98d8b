"""Richardson-Lucy deconvolution.

Light reaches the image from a margin around it, so the estimate covers that margin too and nothing is
assumed about it. Each correction is divided by the share of a pixel's light that the image receives:
M. Bertero and P. Boccacci, Astronomy & Astrophysics 437, 2005.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.arrays.arena import Arena, allocator_for
from arena.layout import DType, Layout, Span, checked_count, working_dtype
from arena.runtime.buffer import on_device
from arena.runtime.call import Call, Data
from arena.runtime.output import Output
from arena.signal.checks import (
    Reductions,
    count_on_host,
    refuse_non_finite,
    require_real,
    require_transformable,
)
from arena.signal.filters import choose_filter
from arena.signal.modes import Geometry
from arena.signal.spectra import large_unit, largest_work, packed, safe_unit, unpacked, window

# Pixels of which the image sees less than this share take shorter steps, or they would follow rounding.
LEAST_SEEN = 1e-3
# A PSF made by an FFT or an interpolation dips below zero by about this share of its peak.
PSF_ROUNDING = 1e-6


def richardson_lucy(
    image: Any,
    psf: Any,
    iterations: int,
    *,
    callback: Callable[[int, Any], object] | None = None,
    out: Any = None,
    arena: Arena | None = None,
    stream: Any = None,
) -> Any:
    """The scene that most likely gave `image`, as ``convolve(scene, psf, "same")`` with photon noise.

    `psf` is scaled to sum to 1. Negative pixels count as 0, and the result is not clipped from above.

    `callback(rounds_done, estimate)` follows each round, and stops the loop by returning True or raising
    StopIteration. If `estimate` is `out` or an arena array, the next round overwrites it.
    """
    rounds = checked_count(iterations, "iterations")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback= takes a function of (rounds_done, estimate), not {callback!r}")
    with Call(allocator_for(arena, image, psf, out), stream, "richardson_lucy") as call:
        source, spread = call.source(image), call.source(psf)
        require_transformable({"image": source.shape, "psf": spread.shape})
        require_real({"image": source, "psf": spread})
        dtype = working_dtype(source.dtype)
        output = Output(call, out, Layout.of(source.shape, dtype), on_device(image, psf))
        loop = _Loop(
            call, source, _normalised(call.get(spread) if isinstance(spread, Span) else spread), output
        )
        if not rounds:
            return output.finish(loop.image)
        if output.request is not None:
            call.span(output.request.array)  # the callback could release it
        for done in range(1, rounds + 1):
            loop.advance()
            if callback is not None:
                is_new_on_host = out is None and output.request is None
                estimate = call.get(loop.result()) if is_new_on_host else output.finish(loop.result())
                with call.user_code():
                    if _stops(callback, done, estimate):
                        break
        return output.finish(loop.result())


class _Loop:
    def __init__(self, call: Call, source: Data, psf: NDArray[np.float64], output: Output) -> None:
        self._call, dtype = call, working_dtype(source.dtype)
        back = Geometry.of(source.shape, psf.shape, "full", correlates=True)
        forth = Geometry.of(back.out_shape, psf.shape, "valid", correlates=False)
        seen, scene = Layout.of((1, *source.shape), dtype), Layout.of((1, *back.out_shape), dtype)
        filter = choose_filter(call, forth, dtype)
        self._blur = filter.batch(1, scene, writes_out=False)
        self._project = choose_filter(call, back, dtype).batch(1, seen, writes_out=False)
        reductions = Reductions(call)
        in_place = isinstance(source, Span) and not output.overlaps_a_source
        _, self.image, self._spectrum, self._work, shared, *buffers = call.scratch(
            output.request,
            source if in_place and isinstance(source, Span) else Layout.of(source.shape, dtype),
            filter.spectrum,
            largest_work([reductions.layout, filter.kernel_work, self._blur.work, self._project.work]),
            packed(self._blur.requests, self._project.requests),
            *(seen, scene, scene),
        )
        self._excess, self._estimate, self._step = buffers
        self._blur_scratch = unpacked(shared, self._blur.requests)
        self._project_scratch = unpacked(shared, self._project.requests)
        self._inside = window(self._estimate[0], source.shape, tuple(side // 2 for side in psf.shape))

        call.load(self.image, source)
        reductions.use(self._work)
        self._unit, mean, self._rounding = _levels(reductions, self.image, dtype)
        filter.load_kernel(self._spectrum, psf)
        filter.transform_kernel(self._spectrum, self._work)
        call.map(np.positive, self._estimate, mean)
        call.map(np.positive, self._excess, dtype.type(1))
        call.map(_step, self._step, self._projected_excess())

    def advance(self) -> None:
        loaded = self._blur.load(self._blur_scratch, self._estimate)
        blurred = self._blur.apply(self._blur_scratch, self._work, loaded, self._spectrum)
        self._call.map(_excess, self._excess, self.image, 1 / self._unit, blurred, self._rounding)
        self._call.map(_corrected, self._estimate, self._estimate, self._projected_excess(), self._step)

    def result(self) -> Span:
        """The estimate, until the next round."""
        if self._unit == 1:
            return self._inside
        scaled: Span = self._excess[0]
        self._call.map(np.multiply, scaled, self._inside, self._unit)
        return scaled

    def _projected_excess(self) -> Span:
        loaded = self._project.load(self._project_scratch, self._excess)
        return self._project.apply(self._project_scratch, self._work, loaded, self._spectrum)


def _levels(reductions: Reductions, image: Span, dtype: DType) -> tuple[Any, Any, Any]:
    """The estimate's unit, and in it a finite image's mean and the level under which its blur is rounding."""
    reductions.watch("image", image)
    reductions.sum(_light, image)
    reductions.fold(np.maximum, _light, image)
    total, peak = reductions.require_finite()
    limits, unit = np.finfo(dtype), float(safe_unit(peak, large_unit(dtype)))
    mean = min(total / image.size, peak)  # the total may have overflowed
    rounding = max(peak / unit * float(limits.eps), float(limits.tiny))
    return dtype.type(unit), dtype.type(mean / unit), dtype.type(rounding)


def _light(value: Any) -> Any:
    return np.maximum(value.astype(np.float64), 0.0)


def _step(seen: Any) -> Any:
    return 1.0 / np.maximum(seen, LEAST_SEEN)


def _excess(image: Any, scale: Any, blurred: Any, rounding: Any) -> Any:
    """The usual ratio less 1: it vanishes as the loop converges, and so does its FFT's rounding."""
    expected = np.maximum(blurred, 0.0)
    return (np.maximum(image.astype(blurred.dtype) * scale, 0.0) - expected) / (expected + rounding)


def _corrected(estimate: Any, excess: Any, step: Any) -> Any:
    return estimate * np.maximum(1.0 + excess * step, 0.0)


def _normalised(psf: NDArray[Any]) -> NDArray[np.float64]:
    weights = psf.astype(np.float64)
    refuse_non_finite("psf", count_on_host(weights[None]), weights.size)
    least, most = weights.min(), weights.max()
    if most <= 0:
        raise ValueError(f"psf passes no light: its largest value is {most:g}, and must be positive")
    if least < -PSF_ROUNDING * most:
        raise ValueError(
            f"psf has negative values, down to {least:g} beside a peak of {most:g}: "
            "remove them with np.maximum(psf, 0)"
        )
    np.maximum(weights / most, 0, out=weights)
    weights /= weights.sum()
    return weights


def _stops(callback: Callable[[int, Any], object], done: int, estimate: Any) -> bool:
    try:
        return bool(callback(done, estimate))
    except StopIteration:
        return True
