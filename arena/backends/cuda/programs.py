"""Running graphs, and the pipelines' formulas, as kernels."""

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from arena.backends.cuda.codegen.kernels import THREADS, KernelPlan
from arena.backends.cuda.codegen.lowering import plan_kernels
from arena.backends.cuda.codegen.walks import WIDEST_LOAD
from arena.backends.cuda.context import Context
from arena.backends.cuda.driver import cu
from arena.backends.cuda.launch import Kernels
from arena.backends.cuda.streams import Stream, raw
from arena.backends.protocol import NO_WORK, Formula, Operand, Program, Scalar
from arena.graph import operations, primitives
from arena.graph.dtypes import kind_of, sum_dtype
from arena.graph.node import Node
from arena.graph.tracer import Tracer, trace
from arena.layout import Layout, Shape, Span

REDUCE_WORK = Layout.of((1024,), np.complex128)
_SLOT_BYTES = 16


def _slot_format(operand: Operand) -> str:
    dtype = np.dtype(np.uintp if isinstance(operand, Span) else operand)
    return f"{_SLOT_BYTES}s" if dtype.kind == "c" else f"{dtype.char}{_SLOT_BYTES - dtype.itemsize}x"


class KernelProgram:
    def __init__(self, kernels: Kernels, plan: KernelPlan, operands: Sequence[Operand]) -> None:
        # `kernels` caches programs, and a cycle would keep the context alive.
        self._kernels, self.plan, self.work = weakref.proxy(kernels), plan, plan.work
        self._slots = "P8x" * 2 + "".join(map(_slot_format, operands))
        self._complex = [
            (place, kind) for place, kind in enumerate(operands) if _slot_format(kind)[-1] == "s"
        ]

    @cached_property
    def _launches(self) -> list[Any]:
        """Compiled at the first run, so that planning needs no compiler."""
        get, source = self._kernels.get, self.plan.source
        return [
            (get(source, name, f"{self._slots}{len(constants)}s").start, blocks, shared, constants)
            for name, blocks, constants, shared in self.plan.launches
            if blocks
        ]

    def run(self, stream: Stream | None, out: int, work: int, *operands: Any) -> None:
        for place, kind in self._complex:  # which `struct` cannot pack
            operands = (*operands[:place], np.array(operands[place], kind).tobytes(), *operands[place + 1 :])
        for start, blocks, shared, constants in self._launches:
            start(blocks, 1, 1, THREADS, 1, 1, shared, stream, (out, work, *operands, constants))


class _Copy:
    """It needs no compiler."""

    work = NO_WORK

    def __init__(self, context: Context, nbytes: int) -> None:
        self._call, self._nbytes = context.call, nbytes

    def run(self, stream: Stream | None, out: int, work: int, *operands: Any) -> None:
        if out != operands[0]:
            self._call(cu.cuMemcpyDtoDAsync, out, operands[0], self._nbytes, raw(stream))


def lower(kernels: Kernels, root: Node, out: Span, operands: Sequence[Operand], *room: int) -> Program:
    copied = operands[0] if root.operation is operations.PARAMETER and len(operands) == 1 else None
    if isinstance(copied, Span) and copied.layout == out.layout and out.contiguous:
        return _Copy(kernels.context, out.nbytes)
    return KernelProgram(kernels, plan_kernels(root, out, operands, *room), operands)


def _folded(*arguments: Any) -> Tracer:
    *operands, formula, fold, axes = arguments
    value = formula(*operands)
    return primitives.reduce(value.astype(sum_dtype(value.dtype)) if fold is np.add else value, fold, axes)


def formula_graph(
    formula: Formula, fold: np.ufunc | None, out: Span, operands: Sequence[Operand]
) -> tuple[Node, Sequence[Operand]]:
    """The graph of `Backend.map` or, with a `fold`, of `Backend.reduce`, and its operands."""
    if fold is None:
        return trace(formula, operands), operands
    shape: Shape = np.broadcast_shapes(*(each.shape for each in operands if isinstance(each, Span)))
    operands = [each.broadcast_to(shape) if isinstance(each, Span) else each for each in operands]
    return trace(_folded, operands, formula, fold, tuple(range(out.ndim, len(shape)))), operands


def run_formula(
    kernels: Kernels,
    formula: Formula,
    out: Span,
    operands: Sequence[Span | Scalar],
    stream: Stream | None,
    fold: np.ufunc | None = None,
    work: int = 0,
) -> None:
    key, values = [formula, fold, out.layout, out.address % WIDEST_LOAD], []
    for operand in operands:
        key += (
            (operand.layout, operand.address % WIDEST_LOAD) if isinstance(operand, Span) else (type(operand),)
        )
        values.append(operand.address if isinstance(operand, Span) else operand)

    def make() -> Program:
        root, kinds = formula_graph(
            formula, fold, out, [each if isinstance(each, Span) else kind_of(each) for each in operands]
        )
        return lower(kernels, root, out, kinds, REDUCE_WORK.nbytes)

    if 0 not in out.shape:
        kernels.programs.get(tuple(key), make).run(stream, out.address, work, *values)
