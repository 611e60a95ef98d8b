"""Overlap-save: a small kernel filters a large frame in tiles, each of which stays inside one GPU block."""

import functools
import math
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.graph.schedule import Lines, Traits
from arena.layout import DType, Layout, Span
from arena.signal.modes import Geometry

# What a pixel of a tile costs, beside one of a whole frame's FFT. Measured on an H100.
TILE_COSTS = {64: 0.4, 128: 0.5}
MANY = 1 << 10


@functools.lru_cache(maxsize=256)
def in_tiles(geometry: Geometry, dtype: DType, traits: Traits, whole: float = 1) -> Geometry:
    """The same with tiles, if they are quicker than one FFT whose pixels cost `whole`."""
    options = [(whole * math.prod(geometry.lengths), geometry)]
    for side, cost in TILE_COSTS.items() if len(geometry.shape) == 2 and not geometry.circular else ():
        rows, columns = Lines(MANY * side, side, 1, dtype), Lines(MANY, side, side // 2 + 1, np.dtype("c8"))
        if max(geometry.kernel_shape) < side and traits.transforms(rows, columns):
            tiled = geometry._replace(tile=side)
            options.append((cost * side**2 * math.prod(count for _, count in _steps(tiled)), tiled))
    return min(options)[1]


def _steps(geometry: Geometry) -> list[tuple[int, int]]:
    """For each axis, the results that a tile gives, and the number of tiles."""
    steps = (geometry.tile - side + 1 for side in geometry.kernel_shape)
    return [(step, -(-side // step)) for step, side in zip(steps, geometry.out_shape, strict=True)]


def cut(frames: Any, geometry: Geometry) -> Any:
    """A view with the axes (..., tile row, tile column, row, column)."""
    (down, rows), (across, columns) = steps = _steps(geometry)
    axes = zip(steps, geometry.shape, geometry.kernel_shape, geometry.start, strict=True)
    margins = [(m - 1 - start, step * count + start - n) for (step, count), n, m, start in axes]
    padded = xp.pad(frames, [(0, 0)] * (frames.ndim - 2) + margins)
    *outer, row, item = padded.strides
    shape = (*frames.shape[:-2], rows, columns, *geometry.lengths)
    layout = Layout(shape, frames.dtype, (*outer, down * row, across * item, row, item))
    return padded._viewing(Span(padded._span().address, layout))


def joined(tiles: Any, geometry: Geometry) -> Any:
    """The result, from the part of each filtered tile that did not wrap around."""
    (top, left), (height, width) = geometry.kernel_shape, geometry.out_shape
    kept = tiles[..., top - 1 :, left - 1 :].swapaxes(-3, -2)
    return kept.reshape(*kept.shape[:-4], -1, math.prod(kept.shape[-2:]))[..., :height, :width]
