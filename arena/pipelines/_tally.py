"""Sums and extremes that a pipeline needs on the host, and the checks that rest on them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.protocol import Formula, Scalar
from arena.core.call import Call, Data
from arena.layout import Layout, Shape, Span

MOST_AXES = 3
_SLOTS = 32  # 256 bytes, so that the work area behind them stays aligned


class Tally:
    """Up to 32 reductions to float64, which the host reads in one trip.

    Put `layout` in the call's scratch request, and give its span to `use`. `shapes` are those to be reduced.
    """

    def __init__(self, call: Call, *shapes: Shape) -> None:
        self._call = call
        self._values = np.zeros(_SLOTS)
        self._in_place = call.backend.borrow_host(self._values)
        self._works = {shape: call.backend.reduce_work(shape) for shape in shapes}
        self._work_bytes = max((work.footprint for work in self._works.values()), default=0)
        self._slot_bytes = self._values.nbytes if self._in_place is None else 0
        self._used = 0
        self.layout = Layout.of((self._slot_bytes + self._work_bytes,), np.uint8)

    def use(self, scratch: Span) -> None:
        in_scratch = scratch.as_layout(Layout.of((_SLOTS,), np.float64))
        self._slots = in_scratch if self._in_place is None else self._in_place
        self._work = scratch.address + self._slot_bytes

    def fold(self, fold: np.ufunc, formula: Formula, first: Span, *others: Span | Scalar) -> Span:
        """Queue a reduction over the shape of `first`. The result is an operand until the next `read`."""
        slot = self._slots[self._used]
        self._used += 1
        work = self._works.get(first.shape) or self._call.backend.reduce_work(first.shape)
        assert work.footprint <= self._work_bytes
        self._call.reduce(fold, formula, slot, first, *others, work=Span(self._work, work))
        return slot

    def sum(self, formula: Formula, first: Span, *others: Span | Scalar) -> Span:
        return self.fold(np.add, formula, first, *others)

    def count_non_finite(self, data: Span) -> None:
        self.sum(_not_finite, data)

    def restart(self) -> None:
        """Use the slots again, unread."""
        self._used = 0

    def read(self) -> list[float]:
        """The results since the last read, in order."""
        used, self._used = self._used, 0
        values: list[float] = self._call.get(self._slots[:used]).tolist() if used else []
        return values

    def require_finite(self, operands: dict[str, Span], remedy: str = "") -> None:
        for data in operands.values():
            self.count_non_finite(data)
        for (name, data), count in zip(operands.items(), self.read(), strict=True):
            refuse_non_finite(name, count, data.size, remedy)


def _not_finite(value: Any) -> Any:
    return ~np.isfinite(value)


def count_on_host(stack: NDArray[Any]) -> int:
    """The non-finite values of a stack that may be too large for temporaries."""
    return sum(int(np.count_nonzero(_not_finite(frame))) for frame in stack)


def finite_on_host(call: Call, name: str, data: Data) -> NDArray[np.float64]:
    """A copy of a small real operand, which is quicker to prepare on the host than by several launches."""
    values = (call.get(data) if isinstance(data, Span) else data).astype(np.float64)
    refuse_non_finite(name, count_on_host(values[None]), values.size)
    return values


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
