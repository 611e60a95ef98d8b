"""What all kernels of compiled functions have: a source and a launch, and the makings of a fold."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.backends.cuda.codegen import expressions
from arena.backends.cuda.codegen.bodies import Parameters, indented
from arena.backends.cuda.codegen.kernels import THREADS
from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.source import Source
from arena.graph import operations
from arena.graph.node import Node
from arena.graph.schedule import Storage
from arena.layout import DType

NAME = "fused"


class Launch(NamedTuple):
    source: Source
    blocks: int
    arrays: Sequence[Storage]
    numbers: Sequence[tuple[int, DType]]
    threads: int = THREADS
    shared: int = 0  # bytes

    @property
    def signature(self) -> str:
        numbers = (dtype.char.lower() * 2 if dtype.kind == "c" else dtype.char for _, dtype in self.numbers)
        return "P" * len(self.arrays) + "".join(numbers)

    def scalars(self, numbers: Sequence[Any]) -> list[Any]:
        found: list[Any] = []
        for place, dtype in self.numbers:
            found += (numbers[place].real, numbers[place].imag) if dtype.kind == "c" else (numbers[place],)
        return found


def launch_of(
    parameters: Parameters,
    blocks: int,
    count: int,
    lines: Sequence[str],
    header: str = "fused.cuh",
    bounds: str = "THREADS",
) -> Launch:
    """`count` is the number of elements that it visits."""
    sizes = (storage.nbytes // dtype.itemsize for storage, dtype in parameters.arrays)
    index = "unsigned" if max(count, *sizes) < 2**30 and parameters.reach < 2**31 else "unsigned long long"
    head = f'extern "C" __global__ void __launch_bounds__({bounds}) {NAME}({parameters.declared()}) {{'
    text = "\n".join([f'#include "{header}"', f"using Index = {index};", "", head, *indented(lines), "}", ""])
    # A value that two kernels compute must be the same in both, as in `sqrt(v.max() - v)`.
    source = Source(f"backends/cuda/cu/{header}", preamble=text, contracts=False)
    return Launch(source, blocks, [storage for storage, _ in parameters.arrays], list(parameters.numbers))


def combiner(number: int, fold: Node) -> str:
    """Declares the function that joins two totals."""
    kind, pair = c_type(fold.dtype), [Node(operations.NUMBER, (), (), fold.dtype) for _ in "ab"]
    node = Node(operations.UFUNCS[fold.attributes[0]], tuple(pair), (), fold.dtype, (fold.dtype,) * 2)
    joined = expressions.expression(node, dict(zip(pair, "ab", strict=True)))
    return f"const auto combine{number} = []({kind} a, {kind} b) {{ return {joined}; }};"


def neutral(fold: Node) -> str:
    return f"cast<{c_type(fold.dtype)}>({expressions.literal(_neutral(fold))})"


def _neutral(fold: Node) -> Any:
    (ufunc,), dtype = fold.attributes, fold.dtype
    if ufunc.identity is not None:
        return ufunc.identity
    greatest = ufunc in (np.minimum, np.fmin)
    if dtype.kind in "biu":
        return greatest if dtype.kind == "b" else np.iinfo(dtype).max if greatest else np.iinfo(dtype).min
    extreme = math.nan if ufunc in (np.fmin, np.fmax) else math.inf if greatest else -math.inf
    return complex(extreme, extreme) if dtype.kind == "c" else extreme
