"""The options of a registration, checked against its reference."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from arena.layout import Shape
from arena.registration.frames import argument_on_host
from arena.registration.translation.settings import SHORTEST_AXIS, Method, Settings

FEW_HOLES = 1e-3


@dataclass(frozen=True, eq=False)
class Options:
    shape: Shape
    method: Method
    subpixel: bool
    limits: tuple[float, ...]  # the largest shift along each axis
    mask: NDArray[np.bool_] | None  # None if every pixel is good
    despike: bool
    guessing: bool = True  # whether many holes call for a masked guess

    def masking(self, pixels: NDArray[np.bool_], *, guessing: bool) -> Options:
        """With these masked too. Only "precise" keeps filled holes from pulling the shift.

        They should not be what calls for `guessing`, which would double the memory, unasked.
        """
        good = ~pixels & (np.ones(self.shape, bool) if self.mask is None else self.mask)
        return replace(self, method="precise", mask=good, guessing=guessing)

    def refines(self, hole_share: float) -> bool:
        """Whether refining passes keep away from the holes. Filled holes alone pull "fast" toward zero."""
        return self.subpixel and (
            self.method == "precise" or (self.method == "fast" and hole_share > FEW_HOLES)
        )

    def trusted_limits(self, periods: Shape) -> tuple[float, ...]:
        """A padded surface goes on past half the frame, so a whole-pixel peak there may be a flank."""
        return tuple(
            limit if self.subpixel or period == side else min(limit, max(side // 2 - 1, 0))
            for limit, side, period in zip(self.limits, self.shape, periods, strict=True)
        )

    def settings(self, weighted: bool) -> Settings:
        method = "precise" if weighted else self.method
        # Looking a whole pixel further tells a peak at the limit from the flank of one beyond it.
        radius = tuple(
            math.ceil(limit) if self.subpixel else min(int(limit) + (limit >= 1), side // 2)
            for limit, side in zip(self.limits, self.shape, strict=True)
        )
        return Settings(self.shape, method, self.subpixel, radius, weighted)


def checked_options(
    shape: Shape,
    *,
    method: Any = "precise",
    subpixel: Any = True,
    max_shift: Any = None,
    mask: Any = None,
    despike: Any = False,
    **unknown: Any,
) -> Options:
    if unknown:
        known = "motion, method, subpixel, max_shift, expected, mask, despike, flat, dark, arena and stream"
        raise TypeError(f"registration has no option {', '.join(unknown)}; it has {known}")
    if not isinstance(method, str) or method not in get_args(Method):
        raise ValueError(f"method is 'precise', 'fast' or 'phase', not {method!r}")
    for name, flag in (("subpixel", subpixel), ("despike", despike)):
        if not isinstance(flag, int | np.bool_ | np.integer):
            raise TypeError(f"{name} is True or False, not {flag!r}")
    chosen: Any = method
    return Options(
        shape, chosen, bool(subpixel), _limits(shape, max_shift), _mask(shape, mask), bool(despike)
    )


def _limits(shape: Shape, max_shift: Any) -> tuple[float, ...]:
    given = tuple(max_shift) if np.iterable(max_shift) else (max_shift,) * len(shape)
    given = tuple(each.item() if isinstance(each, np.ndarray) and not each.ndim else each for each in given)
    if any(isinstance(each, bool) or not isinstance(each, numbers.Real | None) for each in given):
        raise TypeError(f"max_shift is a number of pixels, or one for each axis, not {max_shift!r}")
    if len(given) != len(shape) or not all(each is None or each >= 0 for each in given):
        axes = ", ".join(("planes", "rows", "columns")[-len(shape) :])
        raise ValueError(f"max_shift is one number, or ({axes}), each 0 or more, not {max_shift!r}")
    return tuple(
        0.0 if side < SHORTEST_AXIS else float(min(side // 2, math.inf if limit is None else limit))
        for side, limit in zip(shape, given, strict=True)
    )


def _mask(shape: Shape, mask: Any) -> NDArray[np.bool_] | None:
    if mask is None:
        return None
    values = argument_on_host("mask", mask)
    if values.shape not in (shape, shape[-2:]):  # a camera's mask serves every plane of a volume
        raise ValueError(f"the mask has shape {values.shape}, but the reference has shape {shape}")
    good: NDArray[np.bool_] = (values != 0) & ~np.isnan(values)
    if not good.any():
        raise ValueError("the mask leaves no pixel: it must be True where pixels are good")
    return None if good.all() else np.ascontiguousarray(np.broadcast_to(good, shape))
