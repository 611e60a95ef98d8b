"""What the pipelines refuse: bad shapes, and values that an FFT would spoil."""

import math
from typing import Any

import numpy as np

from arena.fft.arguments import MOST_AXES
from arena.layout import Shape, Span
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
        whole = data if whole is None else whole
        if whole.dtype.kind in "fc" and data.size:
            self.sum(np.absolute, data)
            self._watched.append((name, whole))

    def require_finite(self, remedy: str = "") -> list[float]:
        """Refuse what was watched if it is not finite, and `read` the reductions queued after that."""
        watched, self._watched = self._watched, []
        values = self.read()
        for (name, data), mass in zip(watched, values, strict=False):
            self.masses[name] = mass
            if not math.isfinite(mass):
                refuse_non_finite(name, data, remedy, self._finite(data) if isinstance(data, Span) else None)
        return values[len(watched) :]

    def _finite(self, data: Span) -> float:
        self.sum(np.isfinite, data)
        return self.read()[-1]

    def require_in_range(self, result: Span, points: int, first: str, second: str) -> None:
        """Refuse a correlation of watched operands, by transforms of `points`, that left the float range."""
        limits, subject = np.finfo(result.dtype), f"the transforms of {first} and {second}"
        remedy = "" if limits.bits == 64 else ", or use float64"
        most = math.prod(max(self.masses.get(name, _INTEGERS_MASS), 1) for name in (first, second))
        if not most < float(limits.max) / 4 and self._finite(result) < result.size:
            raise ValueError(f"{subject} overflow {limits.dtype}: scale them down{remedy}")
        least = min(self.masses.get(first, 1), 1) * self.masses.get(second, 1)
        if all(self.masses.values()) and least / points < float(limits.tiny) * _SUBNORMAL_SHARE:
            raise ValueError(f"{subject} underflow {limits.dtype}: scale them up{remedy}")


def refuse_non_finite(name: str, data: Any, remedy: str = "", finite: float | None = None) -> None:
    """Unless the device has counted the `finite` values, the host does, a frame of a stack at a time."""
    if finite is None:
        finite = sum(int(np.count_nonzero(np.isfinite(frame))) for frame in np.atleast_2d(data))
    if count := data.size - int(finite):
        raise ValueError(
            f"{name} has {count} non-finite value{'s' * (count != 1)} (NaN or infinity) among {data.size}, "
            f"which an FFT would smear everywhere: replace them, as np.nan_to_num does{remedy}"
        )


def require_transformable(shapes: dict[str, Shape]) -> None:
    """The shapes, by name, have the same number of axes, which an FFT can take, and no empty one."""
    for name, shape in shapes.items():
        if not 1 <= len(shape) <= MOST_AXES:
            raise ValueError(f"{name} has shape {shape}, but needs 1 to {MOST_AXES} axes")
        if 0 in shape:
            raise ValueError(f"{name} is empty, with shape {shape}: each side must be 1 or more")
    if len({len(shape) for shape in shapes.values()}) > 1:
        given = " and ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"{given}, but they need the same number of axes")


def require_real(operands: dict[str, Data]) -> None:
    for name, data in operands.items():
        if data.dtype.kind == "c":
            raise TypeError(f"{name} is {data.dtype.name}, but must be real: pass its real part or its abs()")
