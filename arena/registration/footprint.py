"""The least arena in which a registration works, for refusing a frame before any pixel is read."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from arena.arrays.arena import Arena
from arena.layout import Layout, Shape, working_dtype
from arena.registration.averaging import adding_layouts
from arena.registration.bad_pixels import may_have_holes
from arena.registration.frames import pixel_dtype
from arena.registration.moving import moving_layouts
from arena.registration.preprocessing import Preprocessor
from arena.registration.recipe import Recipe
from arena.registration.rigid.measurer import turning_bytes
from arena.registration.translation.estimator import Estimator, Preparation
from arena.registration.translation.masked_guess import MaskedGuess
from arena.registration.translation.solver import solver_for
from arena.registration.wide_search import searching_layouts
from arena.runtime.call import Call

# For rounding, debug guards, records, and a reduction's work area.
SLACK = 64 << 10


def bytes_needed(
    pool: Arena,
    shape: Shape,
    dtype: DTypeLike,
    *,
    masked: bool = False,
    corrects: bool = False,
    align: bool = False,
    mean: bool = False,
    still: bool = True,
    **options: Any,
) -> int:
    """A capacity for `Registration` and `measure`, and `align` and `build_reference` if asked.

    `masked` stands for a mask that has not been read yet, and so may be the costliest, and `corrects` for
    `flat` and `dark`. Without `still`, it does only for frames that have no still structure.
    """
    dtype, double = pixel_dtype(np.dtype(dtype)), np.dtype(np.float64)
    checked, bounds, flat_field, motion = Recipe.checked(shape, **options)
    raw, corrects = dtype, corrects or flat_field is not None
    dtype, masked = working_dtype(raw) if corrects else raw, masked or (corrects and flat_field is None)
    frame = Layout.of(shape, dtype)
    with Call(pool._allocator, None, "bytes_needed") as call:
        estimator = Estimator(call, checked, None)
        solver = solver_for(
            call,
            checked.settings(
                weighted=checked.refines(1) and (masked or estimator.has_holes or may_have_holes(dtype))
            ),
        )
        guessed = masked or estimator.guess_mask is not None
        weights, scratch = Layout.of(shape, np.float32), solver.batch_layouts(1, guessed)
        flags = Layout.of(shape, bool)
        kept = [flags, *[flags, weights] * guessed, *solver.reference_layouts()]
        # The reference may be a file of any type.
        preparing = [
            Layout.of(shape, double),
            Preparation(call, estimator, double, filling=True).layout,
            weights,
        ]
        steps: list[list[Layout | None]] = [
            [*kept, *preparing, *scratch],
            [*kept, frame, Preprocessor(call, shape, dtype, 1).layout, *scratch],
        ]
        if guessed:
            steps[1].append(MaskedGuess(call, estimator.settings, 1).layout)
        if align:
            tables = [Layout.of((2, *shape), double)] * corrects
            steps.append([*kept, *tables, *moving_layouts(call, shape, raw, corrects)])
        if bounds.are_wide:
            steps.append([*kept, *searching_layouts(shape, bounds.ranges())])
        if bounds.are_wide or bounds.hold_zero_off_centre:  # another overlap is measured beside the kept one
            steps.append([*kept, *steps[0], *steps[1]])
        if mean:
            steps += [[*adding_layouts(shape, dtype)], [*steps[1], *preparing]]
        if still:  # a second reference is prepared beside the one that is kept
            precise = solver_for(
                call, dataclasses.replace(checked, method="precise").settings(checked.subpixel)
            )
            second = [flags, *[flags, weights] * guessed, *precise.reference_layouts()]
            work = [frame, *precise.batch_layouts(1, guessed)]
            guess = [MaskedGuess(call, estimator.settings, 1).layout] if guessed else []
            steps.append([*kept, *second, *preparing, *guess, *work])
        if motion != "shift":
            steps.append([Layout.of((turning_bytes(shape, dtype),), np.uint8)])
    return max(sum(layout.footprint for layout in step if layout) for step in steps) + SLACK
