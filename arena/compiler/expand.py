"""Rolls, gathers and the work around an FFT, spelled out so that they fuse. This pass always runs."""

import functools
import math
from typing import Any

import numpy as np

from arena.compiler.simplify import merged
from arena.compiler.transforms import in_passes
from arena.graph import operations
from arena.graph.indices import Index, combination, counters, ravel, strided
from arena.graph.node import Node
from arena.graph.primitives import INDEX
from arena.graph.schedule import Traits
from arena.graph.tracer import Tracer
from arena.graph.values import Graph, broadcast, constant, size, updated, viewed
from arena.layout import Layout, Shape


def expand(graph: Graph, traits: Traits) -> Graph:
    return graph.rewritten(functools.partial(_expanded, traits))


def _expanded(traits: Traits, node: Node) -> Node:
    if node.inputs and not size(node):
        return constant(0, node.shape, node.dtype)
    if node.operation is operations.REDUCE and not size(node.inputs[0]):
        return constant(node.attributes[0].identity, node.shape, node.dtype)
    if node.operation is operations.VIEW:  # so that the next FFT sees how the last one's result lies
        return merged(node)
    if node.operation is operations.ROLL:
        axes = zip(counters(node.shape), *node.attributes, node.shape, strict=True)
        places = [(place - shift) % side for place, shift, side in axes]
        return viewed(node.inputs[0], node.shape, ravel(places, node.shape))
    if node.operation is operations.GATHER and node.inputs[1].dtype != bool:
        return _take(node)
    if node.operation is operations.FFT:
        return in_passes(node, traits) or _transform(node, traits)
    return node


def _element_strides(shape: Shape) -> Shape:
    return Layout.of(shape, np.uint8).strides


def _take(node: Node) -> Node:
    (source, *indices), (axis,) = node.inputs, node.attributes
    stop, strides = axis + len(indices), _element_strides(source.shape)
    offsets = []
    for index, side, stride in zip(indices, source.shape[axis:stop], strides[axis:stop], strict=True):
        place: Any = Tracer(index).astype(INDEX)
        # An index out of range is reported after the run, and must touch no other memory meanwhile.
        offsets.append(np.clip(np.where(place < 0, place + side, place), 0, side - 1) * stride)
    offset, after = functools.reduce(np.add, offsets).node, len(source.shape) - stop
    lined_up = viewed(offset, (*offset.shape, *[1] * after), ravel(counters(offset.shape), offset.shape))
    rest = strided(node.shape, (*strides[:axis], *[0] * len(offset.shape), *strides[stop:]))
    return Node(operations.TAKE, (source, broadcast(lined_up, node.shape)), node.shape, node.dtype, (rest,))


def _transform(node: Node, traits: Traits) -> Node:
    """An FFT that neither converts nor scales."""
    (source,), (sides, dtype, inverse, factor, leading) = node.inputs, node.attributes
    given: Any = Tracer(source).astype(np.result_type(dtype, np.complex64) if inverse else dtype)
    destroys = inverse and dtype.kind == "f"
    # The factor goes to the side that has a kernel anyway.
    scales_first = factor != 1 and (destroys or given.node.operation.elementwise)
    value = (given * factor if scales_first else given).node
    if destroys and traits.needs_hermitian:
        value = _hermitian(value, sides)
    attributes = sides, dtype, inverse, type(factor)(1), leading
    result: Any = Tracer(Node(operations.FFT, (value,), node.shape, node.dtype, attributes))
    scaled: Node = (result if scales_first or factor == 1 else result * factor).node
    return scaled


def _hermitian(spectrum: Node, sides: Shape) -> Node:
    """Without the part of its first and Nyquist columns that no real signal has."""
    *outer, columns = spectrum.shape
    shape, first = (*outer, 2 - sides[-1] % 2), len(spectrum.shape) - len(sides)
    *places, column = counters(shape)
    mirrored = [place * -1 % shape[axis] if axis >= first else place for axis, place in enumerate(places)]

    def at(rows: list[Index]) -> Index:
        steps = (math.prod(outer[axis + 1 :]) * columns for axis in range(len(outer)))
        return combination([*zip(steps, rows, strict=True), (columns - 1, column)])

    here, opposite = (Tracer(viewed(spectrum, shape, at(rows))) for rows in (places, mirrored))
    return updated(spectrum, (here * 0.5 + opposite.conj() * 0.5).node, at(places))
