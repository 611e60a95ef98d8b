"""The table of shifts, and the words that sum it up."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.cli.results import Result
from arena.io.errors import numbered
from arena.registration.fields.field import Field
from arena.registration.offsets import Offsets, RigidOffsets

_ROWS_AT_ONCE = 4096
# An angle and a scale get the digits that place the corner of a large frame as finely as a shift does.
_FORMATS = {"frame": "d", "y": ".10g", "x": ".10g", "dz": "z.4f", "dy": "z.4f", "dx": "z.4f", "sigma": ".4g"}
_FORMATS |= {"score": "z.4g", "valid": "d", "angle": "z.6f", "scale": ".8f"}


def _columns(start: int, result: Result) -> dict[str, NDArray[Any]]:
    *shape, axes = np.shape(result.shift)
    columns: dict[str, Any] = {"frame": start + np.indices(shape, sparse=True)[0]}
    if isinstance(result, Field):
        columns |= {"y": result.centres[..., 0], "x": result.centres[..., 1]}
    columns |= zip(("dz", "dy", "dx")[-axes:], np.moveaxis(result.shift, -1, 0), strict=True)
    columns |= {"sigma": result.sigma, "score": result.score, "valid": result.valid}
    if isinstance(result, RigidOffsets):
        columns |= {"angle": result.angle, "scale": result.scale}
    return {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}


def table_text(start: int, result: Result) -> Iterator[str]:
    """The CSV for the frames from `start` on, in pieces. The first frame brings the header."""
    columns = _columns(start, result)
    if not start:
        yield ",".join(columns) + "\n"
    row = ",".join(f"{{:{_FORMATS[name]}}}" for name in columns) + "\n"
    for first in range(0, len(columns["frame"]), _ROWS_AT_ONCE):
        yield "".join(map(row.format, *(each[first:][:_ROWS_AT_ONCE].tolist() for each in columns.values())))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def invalid_frames(offsets: Offsets) -> str:
    """Such as "4 invalid (frames 2, 7-9)"."""
    count = np.count_nonzero(~offsets.valid)
    return f"{count} invalid ({numbered(~offsets.valid)})" if count else "0 invalid"
