"""Launching formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.backends.cuda.formula import scalar_kind
from arena.backends.cuda.kernels import Kernels
from arena.backends.cuda.recipes import Recipe, recipe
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
) -> tuple[Recipe, list[Any]]:
    kinds: list[Any] = []
    addresses, scalars = [out.address], []
    for operand in operands:
        if isinstance(operand, Span):
            kinds.append(operand.layout)
            addresses.append(operand.address)
        else:
            kinds.append(kind := scalar_kind(operand))
            scalars.append(np.array(operand, kind).tobytes())
    made = recipe(formula, fold, out.layout, *kinds)
    return made, [*addresses, *made.geometry, *scalars]


def map_elements(
    kernels: Kernels, formula: Formula, out: Span, operands: Sequence[Span | Scalar], stream: Stream | None
) -> None:
    made, arguments = _prepared(formula, None, out, operands)
    if made.elements:
        launch = kernels.get(made.source, "map_elements", made.signature)
        launch(-(-made.elements // MAPPED_PER_BLOCK), THREADS, stream, *arguments)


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
    made, arguments = _prepared(formula, fold, out, operands)
    parts = max(min(made.elements // FOLDED_PER_BLOCK, MOST_PARTIALS // rows), 1)
    launch = kernels.get(made.source, "fold_elements", made.signature + "Pi")
    launch(rows * parts, THREADS, stream, *arguments, work.address, parts)
    if parts > 1:
        kernels.get(made.source, "fold_partials", "PPi")(
            rows, THREADS, stream, out.address, work.address, parts
        )
