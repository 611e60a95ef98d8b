"""From a formula and its operands' layouts to a kernel's source and constant arguments. Needs no GPU."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from arena.backends.cuda.codegen.formula import UFUNCS, trace
from arena.backends.cuda.codegen.types import Kind, c_type
from arena.backends.cuda.nvrtc import Source
from arena.backends.protocol import Formula
from arena.layout import DType, Layout, Shape, Span

_SUM_TYPES = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128}


class KernelSpec(NamedTuple):
    source: Source
    signature: str
    geometry: tuple[int, ...]  # strides, shape and count, as `Operands` lists them
    elements: int  # in all, or in each row of a reduction


@functools.lru_cache(maxsize=1024)
def kernel_spec(formula: Formula, fold: np.ufunc | None, out: Layout, *operands: Layout | Kind) -> KernelSpec:
    layouts = [operand for operand in operands if isinstance(operand, Layout)]
    shape = out.shape if fold is None else np.broadcast_shapes(*(layout.shape for layout in layouts))
    strides = [Span(0, layout).broadcast_to(shape).strides for layout in layouts]
    axes = list(zip(shape, out.strides if fold is None else (0,) * len(shape), *strides, strict=True))
    if fold is None:
        axes.sort(key=lambda axis: -abs(axis[1]))  # so that neighbouring threads store neighbouring elements
    sides, *merged = zip(*_merged(axes, len(layouts) + 1), strict=True)
    count = math.prod(shape if fold is None else shape[len(out.shape) :])
    kinds = tuple((each.dtype, True) if isinstance(each, Layout) else (each, False) for each in operands)
    scalars = len(operands) - len(layouts)
    source = _source(formula, fold, out.dtype, kinds, len(sides), math.prod(shape) >= 1 << 31)
    geometry = (*(stride for array in merged for stride in array), *sides, count)
    return KernelSpec(source, f"{len(merged)}P{len(geometry)}q{'16s' * scalars}16x", geometry, count)


def _merged(axes: list[Shape], arrays: int) -> list[Shape]:
    """The fewest (side, strides...) that walk the same elements in the same order."""
    merged: list[Shape] = []
    for side, *strides in axes:
        if side == 1:
            continue
        if merged and all(
            outer == inner * side for outer, inner in zip(merged[-1][1:], strides, strict=True)
        ):
            side *= merged.pop()[0]
        merged.append((side, *strides))
    return merged or [(1, *(0,) * arrays)]


@functools.lru_cache(maxsize=1024)
def _source(
    formula: Formula,
    fold: np.ufunc | None,
    out: DType,
    kinds: tuple[tuple[Kind, bool], ...],
    ndim: int,
    wide: bool,
) -> Source:
    readings: list[tuple[Kind, str]] = []
    arrays, scalars = 1, 0
    for kind, is_array in kinds:
        readings.append(
            (kind, f"load<{c_type(kind)}>({arrays})" if is_array else f"scalar<{c_type(kind)}>({scalars})")
        )
        arrays, scalars = arrays + is_array, scalars + (not is_array)
    body, dtype = trace(formula, readings)
    index = "unsigned long long" if wide else "unsigned int"
    defines = {
        "FORMULA": body,
        "OUT": c_type(out),
        "INDEX": index,
        "ARRAYS": arrays,
        "SCALARS": scalars,
        "NDIM": ndim,
    }
    if fold is not None:
        total = _SUM_TYPES[dtype.kind] if fold is np.add else np.float32 if dtype == np.float16 else dtype
        defines |= {
            "TOTAL": c_type(total),
            "SUMS": fold is np.add,
            "FOLD(a, b)": UFUNCS[fold].format("a", "b"),
        }
    return Source("backends/cuda/cu/elementwise.cu", tuple(defines.items()))
