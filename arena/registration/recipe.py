"""All the options of a registration, checked: how frames are read, where to search, and the estimator's."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from arena.layout import Shape
from arena.registration.bounds import Bounds
from arena.registration.flat_field import FlatField
from arena.registration.frames import Stack
from arena.registration.offsets import Offsets
from arena.registration.options import Options, checked_options
from arena.registration.rigid.measurer import RigidSearch
from arena.registration.rigid.poses import COLUMNS, Poses, offsets_from
from arena.registration.search import Search, still_structure
from arena.registration.translation.validity import Estimates, as_offsets
from arena.registration.workspace import Workspace

SHORTEST_TURNING_SIDE = 24


def _check_motion(motion: Any, options: Options, expected: Any) -> None:
    if not isinstance(motion, str) or motion not in ("shift", "rigid", "similarity"):
        raise ValueError(f"motion is 'shift', 'rigid' or 'similarity', not {motion!r}")
    if motion == "shift":
        return
    shape, what = options.shape, f"motion={motion!r}"
    if len(shape) != 2:
        raise ValueError(
            f"{what} is for 2-D images, not a volume of shape {shape}: use one plane or a projection"
        )
    if min(shape) < SHORTEST_TURNING_SIDE:
        raise ValueError(
            f"{what} needs at least {SHORTEST_TURNING_SIDE} pixels along each side, not shape {shape}"
        )
    if options.method != "precise" or not options.subpixel:
        given = f"method={options.method!r}" if options.subpixel else "subpixel=False"
        raise ValueError(f"{what} is always fitted to a fraction of a pixel, in one way: leave out {given}")
    if expected is not None:
        raise ValueError(
            f"{what} takes no expected=, and needs frames that mostly overlap: crop both to the overlap"
        )


class Recipe(NamedTuple):
    options: Options
    bounds: Bounds
    flat_field: FlatField | None
    motion: str

    @classmethod
    def checked(
        cls,
        shape: Shape,
        *,
        flat: Any = None,
        dark: Any = None,
        expected: Any = None,
        motion: Any = "shift",
        **others: Any,
    ) -> Recipe:
        if isinstance(others.get("max_shift"), Iterator):  # it is read twice
            others["max_shift"] = tuple(others["max_shift"])
        options, flat_field = checked_options(shape, **others), FlatField.of(shape, flat, dark)
        _check_motion(motion, options, expected)
        if flat_field is not None and flat_field.good is not None:
            good = flat_field.good.copy() if options.mask is None else flat_field.good & options.mask
            if not good.any():
                raise ValueError("the mask leaves no pixel where flat is above dark")
            options = dataclasses.replace(options, mask=good)
        return cls(
            options,
            Bounds.checked(shape, expected, others.get("max_shift"), options.subpixel),
            flat_field,
            motion,
        )

    @property
    def rest(self) -> Poses:
        """The pose of a frame that has not moved."""
        return np.zeros(len(self.options.shape) if self.motion == "shift" else COLUMNS)

    def search(self, work: Workspace, image: Stack, *, keep: bool = False) -> Search | RigidSearch:
        if self.motion == "shift":
            return Search(work, image, self.options, self.bounds, keep)
        return RigidSearch(work, image, self.options, self.bounds, keep, scales=self.motion == "similarity")

    def offsets(self, estimates: Estimates) -> Offsets:
        return (
            as_offsets(estimates) if self.motion == "shift" else offsets_from(estimates, self.options.shape)
        )

    def reading(self, work: Workspace, given: Stack) -> tuple[FlatField | None, Stack]:
        """The correction for measuring against a reference, and that as it is then read.

        An overlay or a saturated region would take on the flat's pattern, and pass for part of the scene.
        """
        if self.flat_field is None:
            return None, given
        flat_field = self.flat_field
        if (still := still_structure(work, given, self.options.mask)) is not None and still.pixels.any():
            flat_field = flat_field.evened(still.flat_pixels)
        self.flat_field.keep(work)
        return flat_field, Stack(flat_field.read(work, given).data[0], None)
