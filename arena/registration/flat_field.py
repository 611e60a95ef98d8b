"""`flat=` and `dark=`: frames are read as (frame - dark) / (flat - dark)."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.layout import Shape, working_dtype
from arena.registration.bad_pixels import gap_value, marked
from arena.registration.frames import Stack, argument_on_host, pixel_dtype
from arena.registration.workspace import Workspace, library_function


def _image(name: str, given: Any, shape: Shape) -> NDArray[Any]:
    values = argument_on_host(name, Stack(given, None).data if hasattr(given, "shape") else given)
    if values.shape not in ((), shape, shape[-2:]):
        hint = "; pass the mean of a stack" if values.shape[1:] in (shape, shape[-2:]) else ""
        raise ValueError(f"{name} has shape {values.shape}, but a frame has shape {shape}{hint}")
    image: NDArray[Any] = marked(values, gap_value(pixel_dtype(values.dtype)), True)
    return image


class FlatField:
    """`tables` has the dark image and the response, `flat - dark`. That is NaN where `good` is not."""

    def __init__(self, shape: Shape, flat: Any, dark: Any) -> None:
        low = np.float32(0) if dark is None else _image("dark", dark, shape)
        with np.errstate(over="ignore"):
            response = low * 0 + 1 if flat is None else _image("flat", flat, shape) - low
        good = np.isfinite(response) & (response > 0)
        if not good.any():
            cause = "dark has no finite pixel" if flat is None else "flat is nowhere above dark"
            raise ValueError(f"no pixel can be corrected: {cause}")
        sides = shape if response.ndim == len(shape) else shape[-2:]
        self.tables: Any = np.empty((2, *sides), working_dtype(response.dtype))
        self.tables[0], self.tables[1] = np.where(good, low, 0), np.where(good, response, np.nan)
        self.good: NDArray[np.bool_] | None = None if good.all() else np.broadcast_to(good, shape)

    @classmethod
    def of(cls, shape: Shape, flat: Any, dark: Any) -> FlatField | None:
        return None if flat is None and dark is None else cls(shape, flat, dark)

    def evened(self, pixels: NDArray[np.bool_]) -> FlatField:
        """With one correction for each region of `pixels`, so that what is flat there stays flat."""
        from scipy import ndimage

        regions, count = ndimage.label(pixels & np.isfinite(self.tables[1]))
        other, inside = copy.copy(self), regions > 0
        other.tables = self.tables.copy()
        for table in other.tables:
            table[inside] = ndimage.mean(table, regions, np.arange(1, count + 1))[regions[inside] - 1]
        return other

    def keep(self, work: Workspace) -> None:
        """Spare each call the upload of the tables, if there is room."""
        if work.on_gpu:
            self.tables = work.copy(self.tables, self.tables.dtype)

    def release(self) -> None:
        if not isinstance(self.tables, np.ndarray):
            self.tables.release()

    def read(self, work: Workspace, stack: Stack) -> Stack:
        """Corrected frames, of a stack that is not lazy."""
        frames = work.frames(stack, 0, stack.count)
        result = work.empty((stack.count, *stack.frame_shape), working_dtype(work.dtype(stack)))
        work.in_batches(
            stack.count, 16, lambda part: work.run(_correct, result[part], frames[part], self.tables)
        )
        return Stack(result, stack.axes)

    def undo(self, work: Workspace, image: Any) -> None:
        """Turn a corrected image into what the camera would record of it."""
        work.run(_undo, image, self.tables)


def parts_read(work: Workspace, flat_field: FlatField | None, stack: Stack, *limits: int) -> Iterator[Stack]:
    """As `Workspace.parts`, and corrected."""
    for part in work.parts(stack, *limits, copied=flat_field is not None):
        yield part if flat_field is None else flat_field.read(work, part)


def corrected(frames: Any, tables: Any = None) -> Any:
    """In a compiled function, the frames in their working dtype, with NaN for each pixel without a value."""
    gap = gap_value(pixel_dtype(frames.dtype))
    x = frames.astype(gap.dtype)
    if gap == gap:
        x = xp.where(x == gap, np.nan, x)
    if tables is not None:
        x = ((x - tables[0]) / tables[1]).astype(gap.dtype)
    return xp.where(xp.isfinite(x), x, np.nan) if frames.dtype.kind == "f" or tables is not None else x


@library_function
def _correct(out: Any, frames: Any, tables: Any) -> None:
    out[...] = corrected(frames, tables)


@library_function
def _undo(image: Any, tables: Any) -> None:
    image[...] = tables[0] + xp.where(xp.isnan(tables[1]), 0, image * tables[1])
