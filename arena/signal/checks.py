"""What the pipelines refuse: bad shapes, and values that an FFT would spoil."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.fft.arguments import MOST_AXES
from arena.layout import DType, Shape, Span
from arena.runtime.call import Call, Data
from arena.runtime.reductions import Reductions

# Integers are not watched. Those that are computed in float32 sum to less than this.
_INTEGERS_MASS = 2.0**56
# Below this share of the least normal float, about three digits are left.
_SUBNORMAL_SHARE = 1e-3
SKIP_THE_CHECK = ", or pass check_finite=False"


class Checks(Reductions):
    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._watched: list[tuple[str, Data]] = []
        self.masses: dict[str, float] = {}  # each watched operand's sum of magnitudes, by name

    def watch(self, name: str, data: Span, whole: Data | None = None) -> None:
        """Queue a sum for `require_finite`. `whole` is the operand, if `data` is a batch or a copy of it."""
        if data.dtype.kind in "fc":
            self.sum(_magnitude, data)
            self._watched.append((name, data if whole is None else whole))

    def require_finite(self, remedy: str = "") -> list[float]:
        """Refuse what was watched if it is not finite, and `read` the reductions queued after that."""
        watched, self._watched = self._watched, []
        values = self.read()
        for (name, data), mass in zip(watched, values, strict=False):
            self.masses[name] = mass
            if not math.isfinite(mass):
                refuse_non_finite(name, self.count_non_finite(data), data.size, remedy)
        return values[len(watched) :]

    def count_non_finite(self, data: Data) -> float:
        if not isinstance(data, Span):
            return count_on_host(np.atleast_2d(data))
        self.sum(_not_finite, data)
        return self.read()[-1]

    def require_in_range(self, result: Span, dtype: DType, points: int, first: str, second: str) -> None:
        """Refuse a correlation, by transforms of `points`, that its dtype could not hold on the way."""
        limits = np.finfo(dtype)
        one, other = (self.masses.get(name) for name in (first, second))
        most = max(_INTEGERS_MASS if one is None else one, 1) * max(
            _INTEGERS_MASS if other is None else other, 1
        )
        remedy = "" if limits.bits == 64 else ", or use float64"
        if not most < float(limits.max) / 4 and self.count_non_finite(result):
            raise ValueError(
                f"the transforms of {first} and {second} overflow {limits.dtype}: scale them down{remedy}"
            )
        least = (1 if other is None else other) * min(1 if one is None else one, 1)
        if 0 not in (one, other) and least / points < float(limits.tiny) * _SUBNORMAL_SHARE:
            raise ValueError(
                f"the transforms of {first} and {second} underflow {limits.dtype}: scale them up{remedy}"
            )


def _magnitude(value: Any) -> Any:
    return abs(value.real) + abs(value.imag) if value.dtype.kind == "c" else abs(value)


def _not_finite(value: Any) -> Any:
    return ~np.isfinite(value)


def count_on_host(stack: NDArray[Any]) -> int:
    """The non-finite values of a stack that may be too large for temporaries."""
    return sum(int(np.count_nonzero(_not_finite(frame))) for frame in stack)


def refuse_non_finite(name: str, count: float, size: int, remedy: str = "") -> None:
    if count:
        raise ValueError(
            f"{name} has {int(count)} non-finite value{'s' * (count != 1)} (NaN or infinity) among {size}, "
            f"which an FFT would smear everywhere: replace them, as np.nan_to_num does{remedy}"
        )


def require_transformable(shapes: dict[str, Shape], fewest_axes: int = 1) -> None:
    """The shapes, by name, have the same number of axes, which an FFT can take, and no empty one."""
    for name, shape in shapes.items():
        if not fewest_axes <= len(shape) <= MOST_AXES:
            raise ValueError(f"{name} has shape {shape}, but needs {fewest_axes} to {MOST_AXES} axes")
        if 0 in shape:
            raise ValueError(f"{name} is empty, with shape {shape}: each side must be 1 or more")
    if len({len(shape) for shape in shapes.values()}) > 1:
        given = " and ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"{given}, but they need the same number of axes")


def require_real(operands: dict[str, Data]) -> None:
    for name, data in operands.items():
        if data.dtype.kind == "c":
            raise TypeError(f"{name} is {data.dtype.name}, but must be real: pass its real part or its abs()")
