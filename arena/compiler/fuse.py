"""Which values are stored, and which share a kernel. Every other is computed where it is needed.

The values are visited last to first, so each knows all its uses, and a new group runs before all others.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from arena.compiler.costs import SMALL_SHARE, Costs
from arena.compiler.elements import has_elements, is_patch, reads, window_onto
from arena.compiler.simplify import DEEPEST_INDEX
from arena.graph import operations
from arena.graph.indices import Index, in_c_order
from arena.graph.node import Node
from arena.graph.schedule import Traits, Window
from arena.graph.values import Graph, is_run, size
from arena.layout import Shape

# The most arithmetic to repeat for each element, so as not to store a value: for a stencil, for a value
# that is broadcast, and for each byte of one that every round would otherwise compute anew.
STENCIL_BUDGET, BROADCAST_BUDGET, ROUND_BUDGET = 48, 8, 3
ROUND_PASSES = 2  # the last of those for the host
MOST_OPERATIONS = 256  # in a kernel, to bound its compile time
MOST_BESIDE_A_TRANSFORM = 48  # since a thread does them for each of its points
MOST_TEMPORARIES = 6  # that one kernel reads, since all must be in memory at once
LONGEST_PATCHWORK = 6  # updates of one array, each of which an element has to test
NEAREST_SIBLINGS = 4  # the stages among which a value looks for company
ALIGNMENT = 16  # bytes, at which a primitive's operand may start inside another value


@dataclass(eq=False)
class Group:
    """The stages of one step. One of a higher `rank` runs earlier."""

    rank: int
    once: bool  # it belongs to the setup
    stages: list[Stage] = field(default_factory=list)
    transforms: list[Node] = field(default_factory=list)  # between them
    # If it reduces: the stage that it folds along `axes`, and one more that has the totals.
    folded: Stage | None = None
    axes: Shape = ()
    finish: Stage | None = None


@dataclass(eq=False)
class Stage:
    """A loop of a kernel, or a primitive."""

    shape: Shape
    group: Group
    is_open: bool = True
    primitive: Node | None = None
    stored: list[Node] = field(default_factory=list)
    transformed: tuple[Node, Index | None] | None = None  # what the transform before it gives, and where
    window: Window | None = None
    operations: int = 0
    temporaries: int = 0

    @property
    def rank(self) -> int:
        return self.group.rank

    @property
    def once(self) -> bool:
        return self.group.once

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def place(self) -> Index:
        return in_c_order(self.shape)

    @property
    def full(self) -> bool:
        most = MOST_BESIDE_A_TRANSFORM if self.group.transforms else MOST_OPERATIONS
        return self.operations >= most or self.temporaries >= MOST_TEMPORARIES


Use = tuple[Stage, Index | None]


class Fusion:
    """With `enabled` off, only views and constants are left unstored. The `invariant` go to the setup."""

    def __init__(self, graph: Graph, traits: Traits, invariant: Collection[Node], enabled: bool) -> None:
        self.groups: list[Group] = []  # the last to run comes first
        self._stages: list[Stage] = []
        self.uses: dict[Node, dict[Use, None]] = defaultdict(dict)
        self.homes: dict[Node, Stage] = {}  # where each stored value is made
        self.copies: dict[Node, Stage] = {}  # for one that is made in place, where the old value is put there
        self._traits, self._invariant, self._enabled = traits, invariant, enabled
        self._outputs = set(graph.outputs)
        self._in_place = self._updates_in_place(graph)
        self._overwritten: dict[Node, Stage] = {}
        self._costs = Costs(graph.lines, self._in_place)
        for node in reversed(graph.lines):
            if node.operation is not operations.INPUT and (self.uses[node] or self._must_store(node)):
                self._place(node)

    def close(self) -> None:
        """Stages and their groups hold each other, and the library leaves nothing to the collector."""
        for group in self.groups:
            group.stages, group.folded, group.finish = [], None, None

    def _updates_in_place(self, graph: Graph) -> set[Node]:
        depths: dict[Node, int] = {}
        for node in graph.lines:
            if node.operation is operations.UPDATE:
                depths[node] = depths.get(node.inputs[0], 0) + 1
        for node in reversed(depths):  # each gets the length of its whole chain
            if node.inputs[0] in depths:
                depths[node.inputs[0]] = max(depths[node], depths[node.inputs[0]])
        found: set[Node] = set()
        for node, depth in depths.items():
            old = node.inputs[0]
            on_memory = old in found or not has_elements(old)
            if (
                not (self._enabled and self._traits.recomputes and has_elements(node))
                or depth > LONGEST_PATCHWORK
                or (is_patch(node) and on_memory and self._ends_as_output(node, depths))
            ):
                found.add(node)
        return found

    def _ends_as_output(self, node: Node, updates: Collection[Node]) -> bool:
        for output in self._outputs:
            while output in updates and output is not node:
                output = output.inputs[0]
            if output is node:
                return True
        return False

    def _must_store(self, node: Node) -> bool:
        anywhere = any(place is None for _, place in self.uses[node])
        return anywhere or node in self._outputs or (not self._enabled and not _is_free(node))

    def _place(self, node: Node) -> None:
        if node in self._in_place or node.operation is operations.PUT:
            self._change_in_place(node)
        elif node.operation is operations.REDUCE:
            self._reduce(node)
        elif node.operation is operations.TRANSFORM:
            self._transform(node)
        elif not has_elements(node):
            self._run_primitive(node, node.inputs)
        elif self._must_store(node) or self._pays_to_store(node):
            stage = next(self._company(node, node.shape), None) or self._new_stage(node, node.shape)
            self._store(node, stage)
            self._compute(node, stage, stage.place)
        else:
            for stage, place in self.uses[node]:
                assert place is not None
                self._compute(node, stage, place)

    def _pays_to_store(self, node: Node) -> bool:
        uses = self.uses[node]
        if node.weak or not node.inputs:
            return False
        if any(place is not None and place.depth > DEEPEST_INDEX for _, place in uses):
            return True
        cost, stages = self._costs.of(node), {stage for stage, _ in uses}
        if node.operation is operations.VIEW and (update := self._overwritten.get(node.inputs[0])):
            # Keeping this part is cheaper than keeping the whole old value.
            return 2 * size(node) <= size(node.inputs[0]) and any(each.rank < update.rank for each in stages)
        # Of a view that has no fewer elements, it is the base that may be worth storing.
        if not cost.arithmetic or (node.operation is operations.VIEW and size(node) >= size(node.inputs[0])):
            return False
        if any(stage.full for stage in stages):
            return True
        largest, recomputes = max(stage.size for stage in stages), self._traits.recomputes
        if not recomputes and cost.passes == 1 and _widens(node) and len(uses) == len(stages):
            return False
        if node in self._invariant and not all(stage.once for stage in stages):
            # Indices are wide, and quick to compute.
            weight = 2 * node.dtype.itemsize if node.dtype.kind in "iu" else node.dtype.itemsize
            is_dear = cost.arithmetic > ROUND_BUDGET * weight if recomputes else cost.passes > ROUND_PASSES
            is_thrifty = cost.arrays > 1 or SMALL_SHARE * largest >= size(node)
            if (is_thrifty and node.dtype.kind not in "iu") or is_dear:
                return True
        repeated = (sum(stage.size for stage, _ in uses) - size(node)) / max(largest, 1)
        if repeated <= 1 / 8 or not recomputes:
            return repeated > 1 / 8 and size(node) > 1
        if size(node) == 1:  # each thread computes it once
            return cost.total > STENCIL_BUDGET
        if largest >= 2 * size(node):
            return cost.total > BROADCAST_BUDGET
        is_padding = node.operation is operations.UPDATE and not node.inputs[0].inputs
        if cost.follows_a_transform and not is_padding:  # whose result would be stored instead
            return True
        rereads = cost.arrays > 2 and sum(2 * stage.size >= size(node) for stage in stages) > 1
        return rereads or repeated * cost.total > STENCIL_BUDGET

    def _new_stage(self, node: Node, shape: Shape, is_open: bool = True) -> Stage:
        self.groups.append(Group(len(self.groups), node in self._invariant))
        return self._first_stage(self.groups[-1], shape, is_open)

    def _first_stage(self, group: Group, shape: Shape, is_open: bool = True) -> Stage:
        group.stages.insert(0, Stage(shape, group, is_open and self._enabled))
        self._stages.append(group.stages[0])
        return group.stages[0]

    def _store(self, node: Node, stage: Stage) -> None:
        self.homes[node] = stage
        stage.stored.append(node)
        for reader in {reader for reader, _ in self.uses[node]} - {stage}:
            reader.temporaries += 2 * size(node) >= reader.size > 1 and node not in self._invariant

    def _compute(self, node: Node, stage: Stage, place: Index) -> None:
        stage.operations += bool(node.inputs) or node in self.homes
        for source, there in reads(node, place):
            self.uses[source][stage, there] = None

    def _recent(self, node: Node) -> Iterator[Stage]:
        """The stages that follow closely, with no primitive between. A later one would hold memory."""
        for stage in self._stages[: -NEAREST_SIBLINGS - 1 : -1]:
            if stage.primitive is not None:
                return
            if stage.is_open and not stage.full and stage.once == (node in self._invariant):
                yield stage

    def _in_time(self, node: Node, stage: Stage) -> bool:
        """Whether every use would find it, if `stage` made it."""
        own = (stage, stage.place)
        return all(use == own or use[0].rank < stage.rank for use in self.uses[node])

    def _company(self, node: Node, shape: Shape) -> Iterator[Stage]:
        """The stages that could make it: its first reader, then siblings over the same elements."""
        first = max((stage for stage, _ in self.uses[node]), key=lambda stage: stage.rank, default=None)
        if (
            first is not None
            and first.is_open
            and not first.full
            and first.size == size(node)
            and first.once == (node in self._invariant)
            and self._in_time(node, first)
            and not (node.operation is operations.VIEW and node.inputs[0] in self._overwritten)
        ):
            yield first
        yield from (each for each in self._recent(node) if each.shape == shape and self._in_time(node, each))

    def _reduce(self, node: Node) -> None:
        (source,), (_, axes) = node.inputs, node.attributes
        group = self._reducing_group(node)
        assert group.folded is not None
        assert group.finish is not None
        group.axes = axes
        group.folded.operations += 2  # the fold, and the store of its total
        self._store(node, group.finish)
        self.uses[source][group.folded, group.folded.place] = None

    def _reducing_group(self, node: Node) -> Group:
        """A sibling's, or one that has a loop over the same elements, or one whose loop takes the totals."""
        (source,), (_, axes) = node.inputs, node.attributes
        for stage in self._recent(node):
            group = stage.group
            if stage.shape != source.shape or stage is group.finish or (group.transforms and size(node) > 1):
                continue
            if group.finish is None and all(reader.rank < stage.rank for reader, _ in self.uses[node]):
                group.folded, group.axes, group.finish = stage, axes, Stage(node.shape, group)
            if (
                group.finish
                and (group.folded, group.axes) == (stage, axes)
                and self._in_time(node, group.finish)
            ):
                return group
        finish = next(self._company(node, node.shape), None) if self._traits.recomputes else None
        if finish is None or finish.group.stages != [finish] or finish.group.finish is not None:
            finish = self._new_stage(node, node.shape)
        group = finish.group
        group.finish, group.stages = finish, []
        group.folded = self._first_stage(group, source.shape)
        return group

    def _transform(self, node: Node) -> None:
        """It goes in front of its first reader if it can, and its input is computed in front of that."""

        def can_follow(stage: Stage) -> bool:
            group = stage.group
            kinds = dict.fromkeys(each.attributes[0] for each in (node, *group.transforms))
            whole_folds = group.finish is None or group.finish.size == 1
            has_room = stage.is_open and stage.operations < MOST_BESIDE_A_TRANSFORM
            return has_room and stage is group.stages[0] and whole_folds and self._traits.transforms(*kinds)

        uses = self.uses[node]
        readers = (each for each in self._company(node, node.shape) if (each, each.place) in uses)
        stage = next(filter(can_follow, readers), None)
        if stage is None and self._traits.crops and len(uses) == 1 and not self._must_store(node):
            ((reader, place),) = uses
            is_last = reader.group.stages == [reader] and reader.once == (node in self._invariant)
            if is_last and place is not None and can_follow(reader):
                reader.window = window_onto(node.shape, place, reader.shape)
                stage = reader if reader.window else None
        if stage is None or stage.window is None:
            stage = stage or self._new_stage(node, node.shape)
            self._store(node, stage)
        stage.transformed = node, next(iter(uses))[1] if stage.window else stage.place
        stage.group.transforms.insert(0, node)
        before = self._first_stage(stage.group, node.inputs[0].shape)
        self.uses[node.inputs[0]][before, before.place] = None

    def _run_primitive(self, node: Node, operands: Collection[Node]) -> None:
        stage = self._new_stage(node, node.shape, is_open=False)
        stage.primitive = node
        self._store(node, stage)
        for operand in operands:
            self.uses[holder_of(operand)][stage, None] = None

    def _change_in_place(self, node: Node) -> None:
        old, *others = node.inputs
        if node.operation is operations.PUT:
            self._run_primitive(node, others)
        else:
            stage = self._new_stage(node, others[0].shape, is_open=False)
            self._store(node, stage)
            self.uses[others[0]][stage, stage.place] = None
        self._overwritten[old] = self.copies[node] = copy = self._new_stage(node, node.shape, is_open=False)
        self.uses[old][copy, copy.place] = None


def _widens(node: Node) -> bool:
    """Then each kernel reads the narrow value about as quickly, and no memory is taken."""
    return node.operation is operations.CAST and node.dtype.itemsize > node.inputs[0].dtype.itemsize


def _is_free(node: Node) -> bool:
    return node.weak or not node.inputs or node.operation in (operations.VIEW, operations.BITCAST)


def holder_of(operand: Node) -> Node:
    """The stored value in which a primitive finds an operand."""
    if operand.operation is operations.VIEW and is_run(operand):
        base = operand.inputs[0]
        start = operand.attributes[0].constant * operand.dtype.itemsize
        if not start % ALIGNMENT and (size(base) == size(operand) or not has_elements(base)):
            return base
    return operand
