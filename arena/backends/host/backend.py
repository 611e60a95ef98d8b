"""The host back end. Its work is done when a method returns, so streams order nothing."""

from __future__ import annotations

import contextlib
import platform
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

import numpy as np
import psutil
from numpy.typing import NDArray

from arena.backends.host import elementwise
from arena.backends.host.kernels import TRAITS, HostExecutable
from arena.backends.host.memory import HostSlab, aligned_empty
from arena.backends.host.programs import HostProgram
from arena.backends.protocol import NO_WORK, Formula, Operand, Plan, PlanKey, Scalar
from arena.backends.workers import thread_count
from arena.errors import ContextError
from arena.graph.node import Node
from arena.layout import Layout, Shape, Span, as_ndarray, span_of


class _DoneFence:
    def order(self, stream: None) -> None:
        pass

    def done(self) -> bool:
        return True


def _broadcast(operands: Sequence[Span | Scalar], shape: Shape) -> list[Any]:
    return [as_ndarray(each.broadcast_to(shape)) if isinstance(each, Span) else each for each in operands]


class HostBackend:
    name: Literal["cuda", "host"] = "host"
    lasting = True
    reduce_work = NO_WORK
    natives = frozenset({"matmul", "nonzero", "ordered stores"})
    traits = TRAITS

    def describe(self) -> dict[str, str]:
        return {"device": f"{platform.machine()} CPU, {thread_count()} threads"}

    def reserve(self, nbytes: int) -> HostSlab:
        return HostSlab(nbytes)

    def free_memory(self) -> int:
        return int(psutil.virtual_memory().available)

    def pinned(self, layout: Layout) -> NDArray[Any]:
        return aligned_empty(layout)

    def activate(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def borrow_host(self, data: NDArray[Any]) -> Span | None:
        return span_of(data) if data.dtype.isnative and data.flags.aligned else None

    def borrow_device(self, data: Any, stream: None) -> tuple[Span, object]:
        raise ContextError(
            f"this {type(data).__name__} is on a GPU and the arena is on the host: copy it to the host, "
            "or use an arena with backend='cuda'"
        )

    def stream(self, stream: Any) -> None:
        if stream is not None and not hasattr(stream, "__cuda_stream__") and not hasattr(stream, "handle"):
            raise TypeError(
                f"stream= takes a PyCUDA stream or an object with __cuda_stream__, not {stream!r}"
            )

    def side_stream(self) -> None:
        pass

    def follow_default(self, stream: None) -> None:
        pass

    def record(self, stream: None) -> _DoneFence:
        return _DoneFence()

    def record_all(self) -> _DoneFence:
        return _DoneFence()

    def synchronize(self, stream: None) -> None:
        pass

    def upload(self, target: Span, data: NDArray[Any], stream: None, *, wait: bool = True) -> None:
        overlapping = target.overlaps(span_of(data))
        elementwise.copy(as_ndarray(target), data.copy() if overlapping else data)

    def download(self, target: NDArray[Any], source: Span, stream: None) -> None:
        elementwise.copy(target, as_ndarray(source))

    def fill_bytes(self, address: int, nbytes: int, value: int, stream: None) -> None:
        as_ndarray(Span(address, Layout.of((nbytes,), np.uint8))).fill(value)

    def map(self, formula: Formula, out: Span, *operands: Span | Scalar, stream: None) -> None:
        elementwise.map_strips(formula, as_ndarray(out), _broadcast(operands, out.shape))

    def reduce(
        self, fold: np.ufunc, formula: Formula, out: Span, *operands: Span | Scalar, work: Span, stream: None
    ) -> None:
        shape = np.broadcast_shapes(*(each.shape for each in operands if isinstance(each, Span)))
        arrays, results = _broadcast(operands, shape), as_ndarray(out)
        for row in np.ndindex(out.shape):
            parts = [each[(*row, ...)] if isinstance(each, np.ndarray) else each for each in arrays]
            total = elementwise.reduce_strips(fold, formula, shape[out.ndim :], parts)
            elementwise.convert(results[(*row, ...)], total)

    def lower(self, root: Node, out: Span, operands: Sequence[Operand]) -> HostProgram:
        return HostProgram(root, out, operands)

    def make_plan(self, key: PlanKey) -> Plan:
        from arena.backends.host.fft import HostPlan

        return HostPlan(key)

    def executable(self) -> HostExecutable:
        return HostExecutable(self)


HOST = HostBackend()
