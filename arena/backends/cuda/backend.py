"""The back end of one CUDA context."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from arena.backends.cuda import fft, interop, libraries, memory, programs, streams
from arena.backends.cuda.codegen import fused
from arena.backends.cuda.context import Context
from arena.backends.cuda.driver import CudaError, check, cu
from arena.backends.cuda.executable import CudaExecutable
from arena.backends.cuda.launch import Kernels
from arena.backends.cuda.streams import ContextFence, Event, Stream
from arena.backends.cuda.transfers import Transfers
from arena.backends.protocol import Formula, Operand, Plan, PlanKey, Program, Scalar, identity
from arena.graph.node import Node
from arena.layout import Layout, Span


class CudaBackend:
    name: Literal["cuda", "host"] = "cuda"
    reduce_work = programs.REDUCE_WORK
    natives: frozenset[str] = frozenset()

    def __init__(self, context: Context) -> None:
        self.context = context
        self.lasting = context.lasting
        self.kernels = Kernels(context)
        self.traits = fused.traits_for(self.kernels.limits.shared_per_block, self.kernels.limits.cache)
        self._transfers = Transfers(context, self.kernels)
        self._side_streams = streams.SideStreams(context)

    def describe(self) -> dict[str, str]:
        name = check(cu.cuDeviceGetName(256, self.context.device)).split(b"\0")[0].decode()
        return {
            "device": f"{name} (device {self.context.device}, {self.kernels.limits.arch})",
            **libraries.versions(),
        }

    # Memory

    def reserve(self, nbytes: int) -> memory.DeviceSlab:
        return memory.DeviceSlab(self.context, nbytes)

    def free_memory(self) -> int:
        returned = self.context.run(cu.cuMemGetInfo)
        check(returned)
        return int(returned[1])

    def pinned(self, layout: Layout) -> NDArray[Any]:
        return memory.pinned(self.context, layout)

    def activate(self) -> AbstractContextManager[None]:
        return self.context.activate()

    def borrow_host(self, data: NDArray[Any]) -> None:
        return None

    def borrow_device(self, data: Any, stream: Stream | None) -> tuple[Span, object]:
        return interop.borrow(self.context, data, stream)

    # Streams

    def stream(self, stream: Any) -> Stream | None:
        return None if stream is None else streams.from_user(self.context, stream)

    def side_stream(self) -> Stream:
        return self._side_streams.lend()

    def follow_default(self, stream: Stream | None) -> None:
        if stream is not None and not stream.blocking:
            self.record(None).order(stream)

    def record(self, stream: Stream | None) -> Event | ContextFence:
        if stream is None:
            return Event(self.context).record(None)
        if not stream.closed:
            with contextlib.suppress(CudaError):  # destroyed behind its owner's back
                return Event(self.context).record(stream)
        return self.record_all()  # the work of a destroyed stream still runs

    def record_all(self) -> ContextFence:
        return ContextFence(self.context)

    def synchronize(self, stream: Stream | None) -> None:
        self.context.call(cu.cuStreamSynchronize, streams.raw(stream))

    # Data

    def upload(self, target: Span, data: NDArray[Any], stream: Stream | None, *, wait: bool = True) -> None:
        self._transfers.upload(target, data, stream, wait)

    def download(self, target: NDArray[Any], source: Span, stream: Stream | None) -> None:
        self._transfers.download(target, source, stream)

    def fill_bytes(self, address: int, nbytes: int, value: int, stream: Stream | None) -> None:
        if nbytes:
            self.context.call(cu.cuMemsetD8Async, address, value, nbytes, streams.raw(stream))

    def map(self, formula: Formula, out: Span, *operands: Span | Scalar, stream: Stream | None) -> None:
        if (
            formula is identity
            and not isinstance(operands[0], Span)
            and out.contiguous
            and not any(np.asarray(operands[0]).tobytes())
        ):
            self.fill_bytes(out.address, out.nbytes, 0, stream)  # which needs no compiler
        else:
            programs.run_formula(self.kernels, formula, out, operands, stream)

    def reduce(
        self,
        fold: np.ufunc,
        formula: Formula,
        out: Span,
        *operands: Span | Scalar,
        work: Span,
        stream: Stream | None,
    ) -> None:
        programs.run_formula(self.kernels, formula, out, operands, stream, fold, work.address)

    def lower(self, root: Node, out: Span, operands: Sequence[Operand]) -> Program:
        return programs.lower(self.kernels, root, out, operands)

    def make_plan(self, key: PlanKey) -> Plan:
        return fft.make_plan(self.context, self.kernels, key)

    def executable(self) -> CudaExecutable:
        return CudaExecutable(self, self.kernels)
