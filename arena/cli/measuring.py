"""The stage that measures: frames in, and offsets or a field out."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from arena.cli.arguments import Job
from arena.cli.results import Result
from arena.io.lazy_arrays import Pixels
from arena.registration.api import Registration
from arena.registration.fields.api import register_field
from arena.registration.fields.field import Field
from arena.registration.tracker import Tracker


class Measurer(Protocol):
    def measure(self, frames: Pixels) -> Result: ...

    def close(self) -> None: ...


class FieldMeasurer:
    """`register_field`, in the form of a `Registration`."""

    def __init__(self, reference: Pixels, **options: Any) -> None:
        self._reference, self._options = reference, options

    def measure(self, frames: Pixels) -> Field:
        return register_field(self._reference, frames, **self._options)

    def close(self) -> None:
        """It keeps nothing in the arena."""


def measurer_for(job: Job, options: dict[str, Any]) -> tuple[Callable[..., Measurer], dict[str, Any]]:
    """The class that measures for this job, and its options, given those for plain shifts."""
    if job.field:
        shared = {name: value for name, value in options.items() if name != "method"}
        return FieldMeasurer, shared | {"window": job.field}
    options = options | {"motion": job.motion}
    return (Tracker, options | {"window": job.track}) if job.track else (Registration, options)


def blanked(frames: Pixels, which: Pixels) -> Pixels:
    """A tracker would take what it is shown into its reference."""
    return np.where(which.reshape(-1, *[1] * (frames.ndim - 1)), np.nan, frames) if which.any() else frames
