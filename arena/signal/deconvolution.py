"""Richardson-Lucy deconvolution.

Light reaches the image from a margin around it, so the estimate covers that margin too and nothing is
assumed about it. Each correction is divided by the share of a pixel's light that the image receives:
M. Bertero and P. Boccacci, Astronomy & Astrophysics 437, 2005.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.arena import Arena, allocator_for
from arena.compiled.function import compile
from arena.compiled.programs import Program, staged
from arena.layout import DType, Layout, Shape, Span, checked_count, working_dtype
from arena.runtime.buffer import on_device
from arena.runtime.call import Call
from arena.runtime.output import Output
from arena.signal.checks import Checks, refuse_non_finite, require_real, require_transformable
from arena.signal.filters import combined
from arena.signal.modes import Geometry
from arena.signal.spectra import large_unit, safe_unit
from arena.signal.tiles import in_tiles

# Pixels of which the image sees less than this share take shorter steps, or they would follow rounding.
LEAST_SEEN = 1e-3
# A PSF made by an FFT or an interpolation dips below zero by about this share of its peak.
PSF_ROUNDING = 1e-6
ROUNDS_AT_ONCE = 16
JOINED_COST = 0.7  # of an FFT filter whose passes along rows join those of its neighbours


@compile
def _round(
    estimate: Any, image: Any, psf: Any, background: Any, scale: float, rounding: float, blur: Geometry
) -> None:
    """What no round changes is done once."""
    light = xp.maximum(_on_grid(image, blur).astype(psf.dtype) * scale, 0)
    level = background if background.size == 1 else _on_grid(xp.broadcast_to(background, image.shape), blur)
    model = xp.maximum(combined(estimate, psf, blur, psf.dtype), 0) + level * scale
    # The usual ratio less 1: it vanishes as the loop converges, and so does its FFT's rounding.
    excess = xp.where(_on_grid(xp.ones_like(image, bool), blur), (light - model) / (model + rounding), 0)
    back = blur._replace(correlates=True, start=tuple(m - 1 if blur.tile else 0 for m in psf.shape))
    correction = combined(excess, psf, back, psf.dtype)
    estimate *= xp.maximum(1 + correction * _steps(psf, image.shape, estimate.shape), 0)


def _on_grid(image: Any, blur: Geometry) -> Any:
    """On the estimate's grid, the image lies behind a margin."""
    sides = zip(blur.shape, image.shape, blur.kernel_shape, strict=True)
    return xp.pad(image, [(m - 1, length - n - m + 1) for length, n, m in sides])


def _steps(psf: Any, shape: Shape, grid: Shape) -> Any:
    """1 over the share of each pixel's light that the image sees. The rows between the margins are alike."""
    rows = min(len(psf), shape[0])
    short = Geometry.of((rows, *shape[1:]), psf.shape, "full", correlates=True)
    steps = 1 / xp.maximum(combined(xp.ones_like(psf, shape=short.shape), psf, short, psf.dtype), LEAST_SEEN)
    row = xp.arange(grid[0])
    steps = xp.pad(steps, [(0, 1), *((0, n - m) for n, m in zip(grid[1:], steps.shape[1:], strict=True))])
    return xp.take(steps, xp.maximum(xp.minimum(row, rows - 1), row - (shape[0] - rows)), 0, mode="clip")


def richardson_lucy(
    image: Any,
    psf: Any,
    iterations: int,
    *,
    background: Any = 0,
    callback: Callable[[int, Any], object] | None = None,
    out: Any = None,
    arena: Arena | None = None,
    stream: Any = None,
) -> Any:
    """The scene that most likely gave `image`, as ``convolve(scene, psf, "same") + background``.

    The noise is that of photons. `background` is a number or an array that broadcasts to the image's shape.
    `psf` is scaled to sum to 1. Negative pixels count as 0, and the result is not clipped from above.

    `callback(rounds_done, estimate)` follows each round, and stops the loop by returning True or raising
    StopIteration. If `estimate` is `out` or an arena array, the next round overwrites it.
    """
    rounds = checked_count(iterations, "iterations")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback= takes a function of (rounds_done, estimate), not {callback!r}")
    with Call(allocator_for(arena, image, psf, out, background), stream, "richardson_lucy") as call:
        source, spread, offset = map(call.source, (image, psf, background))
        require_transformable({"image": source.shape, "psf": spread.shape})
        require_real({"image": source, "psf": spread, "background": offset})
        sides = zip(offset.shape[::-1], source.shape[::-1], strict=False)
        if offset.ndim > source.ndim or any(side not in (1, wanted) for side, wanted in sides):
            raise ValueError(f"background has shape {offset.shape}, which does not fit {source.shape}")
        dtype = working_dtype(source.dtype)
        output = Output(call, out, Layout.of(source.shape, dtype), on_device(image, psf, background))
        weights = _normalised(call.get(spread) if isinstance(spread, Span) else spread)
        scene = Geometry.of(source.shape, spread.shape, "full", correlates=False)
        tile = in_tiles(scene, dtype, call.backend.traits, JOINED_COST).tile
        grid = scene.out_shape if tile else scene.lengths
        blur = Geometry(grid, spread.shape, grid, scene.start, False, not tile, tile)
        rooms = [
            Layout.of(grid, dtype),
            Layout.of(source.shape, dtype) if output.overlaps_a_source else staged(source, dtype),
            *(Layout.of(each.shape or (1,), dtype) for each in (spread, offset)),
        ]
        loop, checks = Program(call, _round, *rooms, 1.0, 1.0, repeats=True, blur=blur), Checks(call)
        result, slots, scratch, *arrays = call.scratch(output.buffer, checks.layout, loop.scratch, *rooms)
        estimate, pixels, _, level = arrays
        for room, data in zip(arrays[1:], (source, weights, offset), strict=True):
            call.load(room, data)
        checks.use(slots)
        unit, mean, rounding = _levels(checks, pixels, level, dtype)
        if not rounds:
            return output.finish(pixels)
        if output.request is not None:
            call.span(output.request.array)  # the callback could release it

        call.map(np.positive, estimate, dtype.type(0))
        call.map(np.positive, estimate[scene.wanted], dtype.type(mean))
        loop.set_up(scratch, *arrays, 1 / unit, rounding)
        inside = tuple(slice(m // 2, m // 2 + n) for n, m in zip(source.shape, spread.shape, strict=True))
        stretch = ROUNDS_AT_ONCE if callback is None else 1
        for done in range(0, rounds, stretch):
            loop.run(scratch, *arrays, 1 / unit, rounding, rounds=min(stretch, rounds - done))
            if callback is not None:
                call.map(np.multiply, result, estimate[inside], dtype.type(unit))
                shown = call.get(result) if out is None and output.request is None else output.finish(result)
                with call.user_code():
                    try:
                        if callback(done + 1, shown):
                            break
                    except StopIteration:
                        break
        call.map(np.multiply, result, estimate[inside], dtype.type(unit))
        return output.finish(result)


def _levels(checks: Checks, image: Span, background: Span, dtype: DType) -> tuple[float, ...]:
    """The estimate's unit, and in it a finite image's mean and the level under which its blur is rounding."""
    checks.watch("image", image)
    checks.watch("background", background)
    checks.sum(_light, image)
    checks.fold(np.maximum, _light, image)
    for fold in (np.minimum, np.maximum):
        checks.fold(fold, np.positive, background)
    total, peak, least, most = checks.require_finite()
    if least < 0:
        raise ValueError(f"background has negative values, down to {least:g}: subtract those from the image")
    limits, unit = np.finfo(dtype), float(safe_unit(max(peak, most), large_unit(dtype)))
    mean = min(total / image.size, peak)  # the total may have overflowed
    return unit, mean / unit, max(peak / unit * float(limits.eps), float(limits.tiny))


def _light(value: Any) -> Any:
    return np.maximum(value.astype(np.float64), 0.0)


def _normalised(psf: Any) -> Any:
    weights = psf.astype(np.float64)
    refuse_non_finite("psf", weights.ravel())
    least, most = weights.min(), weights.max()
    if most <= 0:
        raise ValueError(f"psf passes no light: its largest value is {most:g}, and must be positive")
    if least < -PSF_ROUNDING * most:
        raise ValueError(
            f"psf has negative values, down to {least:g} beside a peak of {most:g}: "
            "remove them with np.maximum(psf, 0)"
        )
    weights = np.maximum(weights / most, 0)
    return weights / weights.sum()
