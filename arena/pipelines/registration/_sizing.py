"""The least arena in which a registration works, for refusing a frame before any pixel is read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from arena.core.call import Call
from arena.layout import Layout
from arena.pipelines.registration import _aligning, _averaging
from arena.pipelines.registration._cleaning import Cleaner, may_have_holes
from arena.pipelines.registration._estimator import Estimator, Preparation
from arena.pipelines.registration._frames import pixel_dtype
from arena.pipelines.registration._guiding import Guide
from arena.pipelines.registration._options import checked_options

if TYPE_CHECKING:
    from arena.core.arena import Arena

# For rounding, debug guards, records, and a reduction's work area.
SLACK = 64 << 10


def bytes_needed(
    pool: Arena,
    shape: tuple[int, int],
    dtype: DTypeLike,
    *,
    masked: bool = False,
    align: bool = False,
    mean: bool = False,
    **options: Any,
) -> int:
    """A capacity for `Registration` and `measure`, and `align` and `build_reference` if asked.

    `masked` stands for a mask that has not been read yet, and so may be the costliest.
    """
    dtype, double = pixel_dtype(np.dtype(dtype)), np.dtype(np.float64)
    checked = checked_options(shape, **options)
    frame = Layout.of(shape, dtype)
    with Call(pool, None, "bytes_needed") as call:
        estimator = Estimator(call, checked, None)
        registrar = call.registrar(
            checked.settings(
                weighted=checked.refines(1) and (masked or estimator.has_holes or may_have_holes(dtype))
            )
        )
        weights, scratch = Layout.of(shape, np.float32), registrar.batch_layouts(1)
        flags, guided = Layout.of(shape, bool), masked or estimator.guiding is not None
        kept = [flags, *[flags, weights] * guided, *registrar.reference_layouts()]
        # The reference may be a file of any type.
        preparing = [
            Layout.of(shape, double),
            Preparation(call, estimator, double, filling=True).layout,
            weights,
        ]
        steps = [
            [*kept, *preparing, *scratch],
            [*kept, frame, Cleaner(call, shape, dtype, 1).layout, *scratch],
        ]
        if guided:
            steps[1].append(Guide(call, estimator.settings, 1).layout)
        if align:
            steps.append([*kept, frame, *_aligning.layouts(call, shape, dtype, 1, double)])
        if mean:
            averaging = _averaging.layouts(call, estimator, dtype, 1)
            steps.append([*kept, frame, weights, *averaging, *scratch])
    return max(sum(layout.footprint for layout in step) for step in steps) + SLACK
