"""The stages that fusion chose, written out as steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from arena.compiler.elements import element, has_elements, load, reads
from arena.compiler.fuse import Fusion, Group, Stage, holder_of
from arena.graph import operations
from arena.graph.indices import Index, in_c_order
from arena.graph.node import Node
from arena.graph.schedule import (
    Kernel,
    Loop,
    Part,
    Primitive,
    Schedule,
    Step,
    Storage,
    Store,
    is_load_for,
    nodes_of,
)
from arena.graph.values import Graph, Line, with_inputs
from arena.layout import Layout, Shape, Span


def schedule_of(graph: Graph, fusion: Fusion) -> tuple[Schedule, dict[Storage, Storage]]:
    """A schedule without places, and for each whole new value of an input, that input."""
    writer = _Writer(graph, fusion)
    storages = writer.storages
    inputs, results = ([storages[node] for node in nodes] for nodes in (graph.inputs, graph.results))
    schedule = Schedule([], [], inputs, results)
    for group in reversed(fusion.groups):
        (schedule.setup if group.once else schedule.steps).extend(writer.steps(group))
    successors = {}  # one for each input, though several arguments may each be the whole of it
    for target, region, shape, value in graph.writes:
        schedule.steps.append(_copy(storages[value], storages[target], region, shape))
        if region == in_c_order(shape) and storages[value].nbytes == storages[target].nbytes:
            successors[storages[target]] = storages[value]
    needed = {*results, *(storages[write.target] for write in graph.writes)}
    for steps in (schedule.steps, schedule.setup):
        steps[:] = reversed(list(_without_dead_stores(steps, needed)))
    return schedule, {new: old for old, new in successors.items()}


def _copy(source: Storage, target: Storage, region: Index, shape: Shape) -> Kernel:
    loaded = load(source, in_c_order(shape), source.layout.dtype)
    return Kernel([Loop(shape, [Store(target, region, loaded)])], [source.line] if source.line else [])


def _without_dead_stores(steps: Sequence[Step], needed: set[Storage]) -> Iterator[Step]:
    """Last to first. A value that only its own kernel uses need not reach memory."""
    for step in reversed(steps):
        if isinstance(step, Kernel):
            for loop in filter(None, (*step.loops, step.finish)):
                loop.stores = [
                    store for store in loop.stores if store.storage in needed and store.storage.nbytes
                ]
            step = replace(step, finish=step.finish if step.finish and step.finish.stores else None)
        if any(storage.nbytes and storage in needed for storage in step.writes):
            needed.update(step.reads)
            yield step


class _Writer:
    def __init__(self, graph: Graph, fusion: Fusion) -> None:
        self._fusion = fusion
        self.storages = {
            node: Storage(Layout.of(node.shape, node.dtype), graph.lines[node])
            for node in (*graph.inputs, *fusion.homes)
        }
        self._lines: dict[Stage, dict[Line | None, None]] = defaultdict(dict)
        self._elements: dict[tuple[Node, Stage, Index | None], Node] = {}
        for node, line in graph.lines.items():
            home = fusion.homes.get(node)
            computed = home is not None and node not in fusion.copies and home.primitive is None
            uses = [*fusion.uses[node], *([(home, home.place)] if home and computed else [])]
            for stage, place in uses:
                if place is None or (node, stage, place) in self._elements:
                    continue
                if node in self.storages and not (computed and stage is home):
                    found = load(self.storages[node], place, node.dtype)
                else:
                    found = self._computed(node, stage, place)
                    if node.operation not in (operations.CONSTANT, operations.NUMBER):
                        self._lines[stage][line] = None
                self._elements[node, stage, place] = found
            if home is not None:
                self._lines[home][line] = self._lines[fusion.copies.get(node, home)][line] = None

    def _computed(self, node: Node, stage: Stage, place: Index) -> Node:
        if not has_elements(node):
            stages, reduces = stage.group.stages, node.operation is operations.REDUCE
            source = stage.group.folded if reduces else stages[stages.index(stage) - 1]
            assert source is not None
            value = self._elements[node.inputs[0], source, source.place]
            return Node(node.operation, (value,), (), node.dtype, node.attributes[: 1 if reduces else None])
        inputs = [self._elements.get((source, stage, there)) for source, there in reads(node, place)]
        return element(node, place, inputs, self.storages.__getitem__)

    def _lines_of(self, *stages: Stage | None) -> list[Line]:
        return sorted({line for stage in stages if stage for line in self._lines[stage] if line})

    def _loop(self, stage: Stage) -> Loop:
        place = stage.place
        stores = (
            Store(self.storages[node], place, self._elements[node, stage, place]) for node in stage.stored
        )
        return Loop(stage.shape, list(stores)[::-1], stage.window)

    def steps(self, group: Group) -> list[Step]:
        """An update in place brings the copy before it along."""
        stage = group.stages[-1]
        node = stage.stored[0] if stage.stored else None
        if node is not None and node in self._fusion.copies:
            return self._in_place(node, stage)
        if stage.primitive is not None:
            return [self._primitive(stage.primitive, stage)]
        loops: dict[Stage | None, Loop] = {
            each: self._loop(each) for each in (*group.stages, group.finish) if each
        }
        arrivals = [(each, *each.transformed) for each in group.stages if each.transformed]
        transforms = [self._elements[node, each, place] for each, node, place in arrivals]
        folding = loops.get(group.folded), group.axes, loops.get(group.finish)
        return [Kernel([loops[each] for each in group.stages], self._lines_of(*loops), transforms, *folding)]

    def _in_place(self, node: Node, stage: Stage) -> list[Step]:
        storage, first = self.storages[node], self._fusion.copies[node]
        kept = self._elements[node.inputs[0], first, first.place]
        copy = Kernel([Loop(first.shape, [Store(storage, first.place, kept)])], self._lines_of(first))
        if node.operation is operations.PUT:
            return [copy, self._primitive(node, stage)]
        new, lines = node.inputs[1], self._lines_of(stage)
        store = Store(storage, node.attributes[0], self._elements[new, stage, stage.place])
        old = self.storages.get(node.inputs[0])
        nodes = nodes_of([store.value])
        loads = [each for each in nodes if each.operation is operations.LOAD and each.attributes[0] is old]
        if all(is_load_for(each, store) for each in loads):
            # Reading the copy lets the old value die at it, so that the two can be one.
            moved = {each: load(storage, store.place, each.dtype) for each in loads}
            for each in nodes:
                moved.setdefault(each, with_inputs(each, [moved[source] for source in each.inputs]))
            return [copy, Kernel([Loop(stage.shape, [store._replace(value=moved[store.value])])], lines)]
        patch = Storage(Layout.of(new.shape, new.dtype), storage.line)
        compute = Kernel([Loop(stage.shape, [Store(patch, stage.place, store.value)])], lines)
        return [compute, copy, _copy(patch, storage, store.place, new.shape)]

    def _primitive(self, node: Node, stage: Stage) -> Primitive:
        storage = self.storages[node]
        operation, operands, out = node.operation, node.inputs, Span(0, storage.layout)
        attributes: Any = node.attributes
        if operation is operations.PUT:
            (attributes, start, layout), operands = attributes, operands[1:]
            operation, out = operations.SCATTER, Span(start, layout)
        parameters = tuple(
            Node(operations.PARAMETER, (), each.shape, each.dtype, (place,))
            for place, each in enumerate(operands)
        )
        eager = Node(operation, parameters, out.shape, out.dtype, attributes)
        return Primitive(eager, Part(storage, out), list(map(self._part, operands)), self._lines_of(stage))

    def _part(self, operand: Node) -> Part:
        holder = holder_of(operand)
        start = 0 if holder is operand else operand.attributes[0].constant * operand.dtype.itemsize
        return Part(self.storages[holder], Span(start, Layout.of(operand.shape, operand.dtype)))
