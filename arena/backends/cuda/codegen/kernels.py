"""What a graph becomes on CUDA: kernels with their sizes and constant arguments."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from arena.backends.cuda.codegen.expressions import FIRST_OPERAND
from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.codegen.walks import Arrays, Vector
from arena.backends.cuda.source import Source
from arena.backends.protocol import NO_WORK, Operand
from arena.graph import operations
from arena.graph.node import Node, in_order
from arena.layout import Layout, Shape, Span

THREADS = 256
# Enough blocks to fill a large card.
FULL_GRID = 1024


class Launch(NamedTuple):
    name: str
    blocks: int
    constants: bytes  # the arguments that follow the slots
    shared: int = 0


class KernelPlan(NamedTuple):
    source: Source
    launches: Sequence[Launch]
    work: Layout = NO_WORK


def source_of(file: str, operands: Sequence[Operand], header: str, code: str, **defines: object) -> Source:
    macros = (("SLOTS", FIRST_OPERAND + len(operands)), *defines.items())
    return Source(f"backends/cuda/cu/{file}", macros, f'#include "{header}"\n\n{code}\n')


def array_parameters(root: Node, operands: Sequence[Operand]) -> dict[Node, int]:
    """The slot of each array that `root` depends on."""
    places = {node: node.attributes[0] for node in in_order(root) if node.operation is operations.PARAMETER}
    return {
        node: FIRST_OPERAND + place for node, place in places.items() if isinstance(operands[place], Span)
    }


def spread(slots: Mapping[Node, int], operands: Sequence[Operand], shape: Shape) -> dict[int, Span]:
    """Those arrays, broadcast."""
    arrays = {slot: operands[slot - FIRST_OPERAND] for slot in slots.values()}
    return {slot: array.broadcast_to(shape) for slot, array in arrays.items() if isinstance(array, Span)}


def chunk_struct(loaded: Arrays, vector: Vector, placed: Sequence[int], methods: str, extras: int = 0) -> str:
    """`Chunk`, with the elements of the `loaded` slots and the offsets of the `placed` ones."""
    members = {
        slot: f"Elements<{c_type(array.dtype)}, {vector.modes[slot]}>" for slot, array in loaded.items()
    }
    members |= dict.fromkeys(placed, "Offsets")
    fields = "".join(f"    {kind} x{slot};\n" for slot, kind in members.items())
    loads = "".join(f"        x{slot}.load(slots, at, {slot});\n" for slot in members)
    return (
        f"struct Extras {{\n    long long at[{max(extras, 1)}];\n}};\n\n"
        f"struct Chunk {{\n{fields}\n"
        f"    __device__ void load(const Slots& slots, const Cursor& at) {{\n{loads}    }}\n\n{methods}}};\n"
    )


def method_head(name: str) -> str:
    return f"auto {name}(const Slots& slots, const Extras& extras, int i) const"


def pieces(total: int, size: int) -> int:
    return -(-total // size)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def work_area(nbytes: int) -> Layout:
    return Layout.of((nbytes,), np.uint8)
