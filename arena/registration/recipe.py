"""All the options of a registration, checked: how frames are read, where to search, and the estimator's."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from arena.layout import Shape
from arena.registration.bounds import Bounds
from arena.registration.flat_field import FlatField
from arena.registration.frames import Stack
from arena.registration.options import Options, checked_options
from arena.registration.workspace import Workspace


class Recipe(NamedTuple):
    options: Options
    bounds: Bounds
    flat_field: FlatField | None

    @classmethod
    def checked(
        cls, shape: Shape, *, flat: Any = None, dark: Any = None, expected: Any = None, **others: Any
    ) -> Recipe:
        options, flat_field = checked_options(shape, **others), FlatField.of(shape, flat, dark)
        if flat_field is not None and flat_field.good is not None:
            good = flat_field.good.copy() if options.mask is None else flat_field.good & options.mask
            if not good.any():
                raise ValueError("the mask leaves no pixel where flat is above dark")
            options = dataclasses.replace(options, mask=good)
        return cls(
            options, Bounds.checked(shape, expected, others.get("max_shift"), options.subpixel), flat_field
        )

    def image(self, work: Workspace, given: Stack) -> Stack:
        """One frame, as it is read."""
        return given if self.flat_field is None else Stack(self.flat_field.read(work, given).data[0], None)
