"""What is measured for a run of frames, of whichever kind, and what is kept of it until the end."""

from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from arena.registration.fields.field import Field
from arena.registration.offsets import Offsets

Result = Offsets | Field
Kind = TypeVar("Kind", bound=Result)

_UNMOVED = {"shift": 0, "sigma": np.inf, "score": 0, "valid": False, "angle": 0, "scale": 1}


def _by_frame(result: Result) -> dict[str, NDArray[Any]]:
    return {field.name: getattr(result, field.name) for field in fields(result) if field.name != "centres"}


def _replaced(result: Kind, arrays: dict[str, Any]) -> Kind:
    return replace(result, **arrays)


def taken(result: Kind, frames: slice | NDArray[np.intp]) -> Kind:
    return _replaced(result, {name: values[frames] for name, values in _by_frame(result).items()})


def unmoved(result: Kind, frames: NDArray[np.bool_]) -> Kind:
    """`result`, with these frames invalid and left where they are."""
    if not frames.any():
        return result
    arrays = {name: values.copy() for name, values in _by_frame(result).items() if name in _UNMOVED}
    for name, values in arrays.items():
        values[frames] = _UNMOVED[name]
    return _replaced(result, arrays)


def valid_frames(result: Result) -> NDArray[np.bool_]:
    """In a field, a frame is valid if at least half of its windows are."""
    return np.asarray(result.valid.mean(axis=(1, 2)) >= 0.5 if isinstance(result, Field) else result.valid)


class History:
    """One row for each frame. A field is summed up by its medians, so that memory does not grow with it."""

    def __init__(self, count: int) -> None:
        self._count, self._windows, self._invalid_windows, self._most_bend = count, 0, 0, -1.0
        self._offsets: Offsets | None = None
        # The frame whose windows differ most, and its field.
        self.most_bent: tuple[int, Field] | None = None

    @property
    def offsets(self) -> Offsets:
        assert self._offsets is not None
        return self._offsets

    @property
    def invalid_windows(self) -> float:
        return self._invalid_windows / self._windows

    def add(self, frames: slice, result: Result) -> None:
        part = self._summed_up(frames.start, result) if isinstance(result, Field) else result
        if self._offsets is None:
            self._offsets = taken(part, np.zeros(self._count, np.intp))
        for name, values in _by_frame(part).items():
            getattr(self._offsets, name)[frames] = values

    def _summed_up(self, start: int, field: Field) -> Offsets:
        shift, sigma, score = (
            np.median(each, axis=(1, 2)) for each in (field.shift, field.sigma, field.score)
        )
        valid = valid_frames(field)
        self._windows += field.valid.size
        self._invalid_windows += int(np.count_nonzero(~field.valid))
        bends = np.abs(field.shift - shift[:, None, None]).mean(axis=(1, 2, 3)) * valid
        if bends[at := int(bends.argmax())] > self._most_bend:
            self._most_bend, self.most_bent = bends[at], (start + at, taken(field, np.array([at])))
        return Offsets(shift, sigma, score, valid)
