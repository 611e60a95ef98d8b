"""What the compiler makes of a graph, and a back end runs: steps on storage.

A kernel's work is written as nodes of one element each. Their leaves are constants, numbers, loads and
positions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from arena.graph import operations
from arena.graph.indices import Index, in_c_order
from arena.graph.node import Node, in_order
from arena.graph.values import Line
from arena.layout import DType, Layout, Shape, Span


class Lines(NamedTuple):
    """Signals of `dtype` along the middle axis of an array with these three sides."""

    outer: int
    length: int
    inner: int
    dtype: DType

    @property
    def real(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def paired(self) -> bool:
        """Whether neighbouring points can be transformed as one complex number."""
        return self.real and not self.length % 2

    @property
    def complex_dtype(self) -> DType:
        return np.result_type(self.dtype, np.complex64)


class Traits(NamedTuple):
    """What the compiler needs to know of a back end."""

    recomputes: bool  # arithmetic costs far less than a trip through memory
    needs_hermitian: bool  # its inverse real FFT does not ignore what NumPy's ignores
    # Whether one of its own kernels should transform along all of these different `Lines`.
    transforms: Callable[..., bool] = lambda *kinds: False
    cache: int = 0  # the bytes that can stay near from one kernel to the next
    crops: bool = False  # a loop after a transform can have a `Window`
    pads: bool = False  # a transform takes short lines, and continues them with zeros
    pitched: bool = False  # rows can have gaps


@dataclass(eq=False)
class Storage:
    """The memory of one value. Places do not count the `gap` of elements that may follow each row."""

    layout: Layout
    line: Line | None = None
    gap: int = 0
    streams: bool = False  # it is not worth a place in the cache

    @property
    def nbytes(self) -> int:
        shape = self.layout.shape
        return self.layout.nbytes + math.prod(shape[:-1]) * self.gap * self.layout.dtype.itemsize

    def with_gaps(self, place: Index) -> Index:
        row = self.layout.shape[-1] if self.gap else 0
        return place // row * (row + self.gap) + place % row if row else place


class Store(NamedTuple):
    storage: Storage
    place: Index
    value: Node


def nodes_of(roots: Iterable[Node], given: Iterable[Node] = ()) -> list[Node]:
    """`in_order`, for several roots."""
    known = dict.fromkeys(given)
    first = len(known)
    for root in roots:
        known.update(dict.fromkeys(in_order(root, known)))
    return list(known)[first:]


class Window(NamedTuple):
    """How a loop that reads a transform cropped or rolled runs over the transform's own `shape`.

    At each element of that, the loop has these `coordinates`, and is needed only if all `misses` are 0.
    """

    shape: Shape
    coordinates: Sequence[Index]
    misses: Sequence[Index]


@dataclass(eq=False)
class Loop:
    """Makes its stores for each element of `shape`, after all of that element's loads."""

    shape: Shape
    stores: Sequence[Store] = ()
    window: Window | None = None


@dataclass(eq=False)
class Kernel:
    """Loops with a transform between each two. If it reduces, `finish` loops over what `axes` leave.

    A TRANSFORM node takes its input from the loop before it, and a REDUCE node from the `folded` one.
    """

    loops: Sequence[Loop]
    lines: Sequence[Line] = ()
    transforms: Sequence[Node] = ()
    folded: Loop | None = None
    axes: Shape = ()
    finish: Loop | None = None

    @property
    def loop(self) -> Loop:
        return self.loops[-1]

    @property
    def row(self) -> int | None:
        """If it only transforms columns, how many of them lie side by side in a row."""
        inners = {each.attributes[0].inner for each in self.transforms}
        return self.loops[0].shape[-1] if inners and min(inners) > 1 else None

    @cached_property
    def folds(self) -> list[Node]:
        values = [store.value for store in self.finish.stores] if self.finish else []
        return [node for node in nodes_of(values) if node.operation is operations.REDUCE]

    @cached_property
    def nodes(self) -> dict[Loop, list[Node]]:
        found = {}
        for number, loop in enumerate(self.loops):
            takers = [*self.transforms[number : number + 1], *(self.folds if loop is self.folded else ())]
            roots = [*(store.value for store in loop.stores), *(node.inputs[0] for node in takers)]
            found[loop] = nodes_of(roots, self.transforms)
        if self.finish:
            found[self.finish] = nodes_of((store.value for store in self.finish.stores), self.folds)
        return found

    @cached_property
    def loads(self) -> list[tuple[Loop, Node]]:
        pairs = ((loop, node) for loop, nodes in self.nodes.items() for node in nodes)
        return [(loop, node) for loop, node in pairs if node.operation is operations.LOAD]

    @property
    def reads(self) -> list[Storage]:
        return list(dict.fromkeys(load.attributes[0] for _, load in self.loads))

    @property
    def writes(self) -> list[Storage]:
        return [store.storage for loop in self.nodes for store in loop.stores]

    def may_overwrite(self, old: Storage, new: Storage) -> bool:
        """Whether the two can share memory: each element of `old` is read only where it is replaced."""
        stores = ((loop, store) for loop in self.nodes for store in loop.stores if store.storage is new)
        loop, store = next(stores)

        def is_safe(within: Loop, load: Node) -> bool:
            if within is loop:
                return is_load_for(load, store)
            # An earlier loop has read that line by then, if both see the same lines.
            earlier = self.finish not in (loop, within) and self.loops.index(within) < self.loops.index(loop)
            alike = math.prod(within.shape) == math.prod(loop.shape) and loop.window is None
            return earlier and alike and is_load_for(load, store._replace(place=in_c_order(within.shape)))

        loads = ((within, load) for within, load in self.loads if load.attributes[0] is old)
        return all(old.gap == new.gap and is_safe(within, load) for within, load in loads)


def is_load_for(load: Node, store: Store) -> bool:
    """Whether the two touch the same bytes, given the same memory."""
    alike = load.operation is operations.LOAD and load.dtype.itemsize == store.value.dtype.itemsize
    return alike and not load.inputs and load.attributes[1] == store.place


class Part(NamedTuple):
    """Elements of a storage. The address of `span` counts from its start."""

    storage: Storage
    span: Span


@dataclass(eq=False)
class Primitive:
    """An operation that runs as it does eagerly. The inputs of `node` are parameters."""

    node: Node
    out: Part
    operands: Sequence[Part]
    lines: Sequence[Line] = ()

    @property
    def reads(self) -> list[Storage]:
        return [operand.storage for operand in self.operands]

    @property
    def writes(self) -> list[Storage]:
        return [self.out.storage]

    def may_overwrite(self, old: Storage, new: Storage) -> bool:
        is_complex_fft = self.node.operation is operations.FFT and self.node.attributes[1].kind == "c"
        return is_complex_fft and not self.operands[0].span.address


Step: TypeAlias = Kernel | Primitive


class Place(NamedTuple):
    """Bytes into one of the blocks of a run: the inputs, then the results, then the scratch."""

    block: int
    offset: int = 0


@dataclass
class Schedule:
    """The `setup` runs once, and the `steps` in each round. After a round, the `swaps` trade blocks."""

    setup: list[Step]
    steps: list[Step]
    inputs: list[Storage]
    results: list[Storage]
    work: dict[Step, Storage] = field(default_factory=dict)
    places: dict[Storage, Place] = field(default_factory=dict)
    swaps: list[tuple[int, int]] = field(default_factory=list)
    scratch: int = 0

    def swapped(self, blocks: Sequence[int]) -> list[int]:
        blocks = list(blocks)
        for one, other in self.swaps:
            blocks[one], blocks[other] = blocks[other], blocks[one]
        return blocks
