"""Launching formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.backends.cuda.codegen.elementwise import KernelSpec, kernel_spec
from arena.backends.cuda.codegen.formula import scalar_kind
from arena.backends.cuda.launch import Kernels
from arena.backends.cuda.streams import Stream
from arena.backends.protocol import Formula, Scalar
from arena.layout import Layout, Span

THREADS = 256
MAPPED_PER_BLOCK = 4 * THREADS
FOLDED_PER_BLOCK = 16 * THREADS
MOST_PARTIALS = 1024

REDUCE_WORK = Layout.of((MOST_PARTIALS,), np.complex128)


def _prepared(
    formula: Formula, fold: np.ufunc | None, out: Span, operands: Sequence[Span | Scalar]
) -> tuple[KernelSpec, list[Any]]:
    kinds: list[Any] = []
    addresses, scalars = [out.address], []
    for operand in operands:
        if isinstance(operand, Span):
            kinds.append(operand.layout)
            addresses.append(operand.address)
        else:
            kinds.append(kind := scalar_kind(operand))
            scalars.append(np.array(operand, kind).tobytes())
    spec = kernel_spec(formula, fold, out.layout, *kinds)
    return spec, [*addresses, *spec.geometry, *scalars]


def map_elements(
    kernels: Kernels, formula: Formula, out: Span, operands: Sequence[Span | Scalar], stream: Stream | None
) -> None:
    spec, arguments = _prepared(formula, None, out, operands)
    if spec.elements:
        launch = kernels.get(spec.source, "map_elements", spec.signature)
        launch(-(-spec.elements // MAPPED_PER_BLOCK), THREADS, stream, *arguments)


def fold_elements(
    kernels: Kernels,
    fold: np.ufunc,
    formula: Formula,
    out: Span,
    operands: Sequence[Span | Scalar],
    work: Span,
    stream: Stream | None,
) -> None:
    rows = out.size
    if not rows:
        return
    spec, arguments = _prepared(formula, fold, out, operands)
    parts = max(min(spec.elements // FOLDED_PER_BLOCK, MOST_PARTIALS // rows), 1)
    launch = kernels.get(spec.source, "fold_elements", spec.signature + "Pi")
    launch(rows * parts, THREADS, stream, *arguments, work.address, parts)
    if parts > 1:
        kernels.get(spec.source, "fold_partials", "PPi")(
            rows, THREADS, stream, out.address, work.address, parts
        )
