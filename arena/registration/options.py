"""The options of a registration, checked against its reference."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from arena.registration.frames import on_host
from arena.registration.translation.settings import SHORTEST_AXIS, Method, Settings

FEW_HOLES = 1e-3


@dataclass(frozen=True, eq=False)
class Options:
    shape: tuple[int, int]
    method: Method
    subpixel: bool
    limits: tuple[float, float]  # the largest shift along each axis
    mask: NDArray[np.bool_] | None  # None if every pixel is good
    despike: bool

    def refines(self, hole_share: float) -> bool:
        """Whether refining passes keep away from the holes. Filled holes alone pull "fast" toward zero."""
        return self.subpixel and (
            self.method == "precise" or (self.method == "fast" and hole_share > FEW_HOLES)
        )

    def trusted_limits(self, periods: tuple[int, int]) -> tuple[float, float]:
        """A padded surface goes on past half the frame, so a whole-pixel peak there may be a flank."""
        along_y, along_x = (
            limit if self.subpixel or period == side else min(limit, max(side // 2 - 1, 0))
            for limit, side, period in zip(self.limits, self.shape, periods, strict=True)
        )
        return along_y, along_x

    def settings(self, weighted: bool) -> Settings:
        method = "precise" if weighted else self.method
        # Looking a whole pixel further tells a peak at the limit from the flank of one beyond it.
        along_y, along_x = (
            math.ceil(limit) if self.subpixel else min(int(limit) + (limit >= 1), side // 2)
            for limit, side in zip(self.limits, self.shape, strict=True)
        )
        return Settings(self.shape, method, self.subpixel, (along_y, along_x), weighted)


def checked_options(
    shape: tuple[int, int],
    *,
    method: Any = "precise",
    subpixel: Any = True,
    max_shift: Any = None,
    mask: Any = None,
    despike: Any = False,
    **unknown: Any,
) -> Options:
    if unknown:
        known = "method, subpixel, max_shift, mask, despike, arena and stream"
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


def _limits(shape: tuple[int, int], max_shift: Any) -> tuple[float, float]:
    given = tuple(max_shift) if np.iterable(max_shift) else (max_shift, max_shift)
    given = tuple(each.item() if isinstance(each, np.ndarray) and not each.ndim else each for each in given)
    if any(isinstance(each, bool) or not isinstance(each, numbers.Real | None) for each in given):
        raise TypeError(f"max_shift is a number of pixels, or one for each axis, not {max_shift!r}")
    if len(given) != 2 or not all(each is None or each >= 0 for each in given):
        raise ValueError(f"max_shift is one number, or (rows, columns), each 0 or more, not {max_shift!r}")
    along_y, along_x = (
        0.0 if side < SHORTEST_AXIS else float(min(side // 2, math.inf if limit is None else limit))
        for side, limit in zip(shape, given, strict=True)
    )
    return along_y, along_x


def _mask(shape: tuple[int, int], mask: Any) -> NDArray[np.bool_] | None:
    if mask is None:
        return None
    values = on_host(mask)
    if values.shape != shape:
        raise ValueError(f"the mask has shape {values.shape}, but the reference has shape {shape}")
    good: NDArray[np.bool_] = (values != 0) & ~np.isnan(values)
    if not good.any():
        raise ValueError("the mask leaves no pixel: it must be True where pixels are good")
    return None if good.all() else np.ascontiguousarray(good)
