"""An FFT as a pass of line transforms for each axis, which fuse with their neighbours."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from arena.compiler.elements import has_elements
from arena.graph import operations
from arena.graph.indices import Index, Variable, counters, in_c_order, ravel
from arena.graph.node import Node, in_order
from arena.graph.schedule import Lines, Traits
from arena.graph.tracer import Tracer, from_parts
from arena.graph.values import Graph, Write, constant, size, updated, viewed, with_inputs
from arena.layout import Shape


def _transposed(node: Node, order: Sequence[int]) -> Node:
    shape = tuple(node.shape[axis] for axis in order)
    places = counters(shape)
    return viewed(node, shape, ravel([places[order.index(axis)] for axis in range(len(order))], node.shape))


def _memory_order(node: Node) -> list[int]:
    """Its axes from the slowest to the fastest. Overlapping tiles stay whole."""
    axes = list(range(len(node.shape)))
    if node.operation is not operations.VIEW or size(node) > size(node.inputs[0]):
        return axes
    strides = {axis: node.attributes[0].terms.get(Variable(axis, node.shape[axis])) for axis in axes}
    moving = sorted((axis for axis in axes if strides[axis]), key=lambda axis: -abs(strides[axis]))
    return [moving.pop(0) if strides[axis] else axis for axis in axes]


def _without_padding(node: Node) -> tuple[Node, Sequence[int]]:
    """The box of a value that is zero elsewhere, and where that starts."""
    if node.operation is operations.UPDATE:
        (old, new), (region,) = node.inputs, node.attributes
        is_zero = old.operation is operations.CONSTANT and not old.attributes[0]
        if is_zero and len(new.shape) == len(node.shape):
            starts = [int(each) for each in np.unravel_index(region.constant, node.shape)]
            fits = all(
                start + side <= whole
                for start, side, whole in zip(starts, new.shape, node.shape, strict=True)
            )
            if fits and region == _box(new.shape, starts, node.shape):
                return new, starts
    return node, [0] * len(node.shape)


def _box(shape: Shape, starts: Sequence[int], whole: Shape) -> Index:
    return ravel([place + start for place, start in zip(counters(shape), starts, strict=True)], whole)


def _padded(value: Tracer, axis: int, start: int, side: int) -> Tracer:
    whole = (*value.shape[:axis], side, *value.shape[axis + 1 :])
    region = _box(value.shape, [start * (each == axis) for each in range(len(whole))], whole)
    return Tracer(updated(constant(0, whole, value.dtype), value.node, region))


def in_passes(fft: Node, traits: Traits) -> Node | None:
    """None, if the back end does it better whole.

    A forward transform starts with the fastest axis and an inverse ends with it, so passes meet their like.
    """
    (source,), (sides, dtype, inverse, factor, leading) = fft.inputs, fft.attributes
    order, first = _memory_order(source), 0 if leading else len(source.shape) - len(sides)
    halved = order.index(first + len(sides) - 1) if dtype.kind == "f" else None
    lengths = {order.index(first + number): side for number, side in enumerate(sides)}
    spectrum = np.result_type(dtype, np.complex64)
    whole = _transposed(source, order)
    core, starts = _without_padding(whole)
    value: Any = Tracer(core).astype(spectrum if inverse else dtype)
    for axis in sorted(lengths, key=lambda axis: (axis == halved, axis), reverse=not inverse):
        # Each axis is padded only when its turn comes, so that no line of zeros is transformed.
        if starts[axis] or not traits.pads:
            value = _padded(value, axis, starts[axis], whole.shape[axis])
        length, shape = lengths[axis], value.shape
        if length == 1 and axis != halved:
            continue
        lines = Lines(
            math.prod(shape[:axis]),
            length,
            math.prod(shape[axis + 1 :]),
            dtype if axis == halved else spectrum,
        )
        if not traits.transforms(lines):
            return None
        side = length // 2 + 1 if lines.real and not inverse else length
        result = (*shape[:axis], side, *shape[axis + 1 :]), lines.dtype if inverse else spectrum
        value = Tracer(Node(operations.TRANSFORM, (value.node,), *result, (lines, inverse)))
    for axis in set(range(len(order))) - lengths.keys():
        value = _padded(value, axis, starts[axis], whole.shape[axis])
    if factor != 1:
        value = (
            value * factor
            if value.dtype.kind == "f"
            else from_parts(value.real * factor, value.imag * factor)
        )
    return _transposed(value.node, [order.index(axis) for axis in range(len(order))])


def join_rounds(
    graph: Graph, traits: Traits, following: Mapping[Node, Node], changing: Collection[Node]
) -> tuple[Graph, set[Node]]:
    """Move a round's first transform to the end of the round before, where it joins the last kernel.

    `following` gives each input's value for the next round, and `changing` all that differs between rounds.
    Also returns the nodes that make that transform for the first round.
    """
    first = next(
        (node for node in graph.lines if node.operation is operations.TRANSFORM and node in changing), None
    )
    if first is None:
        return graph, set()
    kinds = {node.attributes[0] for node in changing if node.operation is operations.TRANSFORM}
    others = kinds - {first.attributes[0]}
    if any(traits.transforms(first.attributes[0], each) for each in others):  # a frame stays in its kernel
        return graph, set()
    fixed = graph.lines.keys() - changing
    sources = in_order(first.inputs[0], fixed)
    if not all(node in following or (node.inputs and has_elements(node)) for node in sources):
        return graph, set()

    def again(given: Mapping[Node, Node]) -> list[Node]:
        new = dict(given)
        for node in (*sources, first):
            if node not in given:
                new[node] = with_inputs(node, [new.get(each, each) for each in node.inputs])
        return [node for old, node in new.items() if old not in given]

    opening, line = again({node: node for node in following}), graph.lines[first]
    ahead = again({old: viewed(new, old.shape, in_c_order(old.shape)) for old, new in following.items()})
    graph.writes.append(Write(first, in_c_order(first.shape), first.shape, graph.add(ahead[-1], line)))
    start = opening[-1]

    def rule(node: Node) -> Node:
        return start if node is first else node

    graph = graph.rewritten(rule)
    graph.writes[-1] = graph.writes[-1]._replace(target=start)
    return graph.pruned(), set(opening)
