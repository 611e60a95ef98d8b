"""The passes, in order."""

import contextlib
from collections.abc import Callable, Collection
from typing import NamedTuple

from arena.compiler import scratch
from arena.compiler.caching import mark_streams
from arena.compiler.expand import expand
from arena.compiler.fuse import Fusion
from arena.compiler.pitch import pad_rows
from arena.compiler.simplify import simplify
from arena.compiler.steps import schedule_of
from arena.compiler.transforms import join_rounds
from arena.graph import operations
from arena.graph.indices import in_c_order
from arena.graph.node import Node
from arena.graph.schedule import Schedule, Step, Storage, Traits
from arena.graph.values import Graph, unshaped, with_inputs
from arena.layout import Layout

OPTIONAL = ("simplify", "hoist", "fft", "fuse", "scratch")


class Rounds(NamedTuple):
    """What changes from one round of a loop to the next, besides the inputs that are written."""

    carried: tuple[tuple[int, int], ...]  # a result, and the input that it becomes
    numbers: bool


def compiled(
    graph: Graph,
    traits: Traits,
    work_of: Callable[[Step], Layout],
    rounds: Rounds | None = None,
    skipped: Collection[str] = (),
) -> Schedule:
    """`work_of` gives the work area that the back end needs for a step."""
    tidy = Graph.pruned if "simplify" in skipped else simplify
    traits = traits._replace(transforms=lambda *kinds: False) if "fft" in skipped else traits
    graph = tidy(expand(tidy(graph), traits))
    graph = graph.rewritten(_spare_the_input)
    invariant: set[Node] = set()
    if rounds is not None and "hoist" not in skipped:
        graph, opening = join_rounds(graph, traits, _following(graph, rounds), _changing(graph, rounds))
        invariant = opening | (graph.lines.keys() - _changing(graph, rounds))
    _separate_outputs(graph, invariant)
    with contextlib.closing(Fusion(graph, traits, invariant, "fuse" not in skipped)) as fusion:
        schedule, replacing = schedule_of(graph, fusion)
    carried = {schedule.results[new]: schedule.inputs[old] for new, old in (rounds.carried if rounds else ())}
    if traits.pitched:
        pad_rows(schedule, replacing)
    mark_streams(schedule, replacing | carried, traits.cache)
    for step in (*schedule.setup, *schedule.steps):
        if (work := work_of(step)).size:
            schedule.work[step] = Storage(work, step.lines[-1] if step.lines else None)
    scratch.place(schedule, replacing, carried, "scratch" not in skipped)
    return schedule


def _copy(node: Node) -> Node:
    return Node(operations.COPY, (node,), node.shape, node.dtype, (node.dtype,))


def _spare_the_input(node: Node) -> Node:
    """An inverse real FFT destroys its input. If nothing else needs that, the copy costs nothing."""
    if node.operation is operations.FFT and node.dtype.kind == "f":
        return with_inputs(node, [_copy(*node.inputs)])
    return node


def _following(graph: Graph, rounds: Rounds) -> dict[Node, Node]:
    """The next round's value of each input that is replaced whole."""
    whole = {
        target: value
        for target, region, shape, value in graph.writes
        if (region, shape, value.dtype) == (in_c_order(target.shape), target.shape, target.dtype)
    }
    return whole | {graph.inputs[old]: graph.results[new] for new, old in rounds.carried}


def _changing(graph: Graph, rounds: Rounds) -> set[Node]:
    """The values that are not the same in every round."""
    changing = {*(graph.inputs[old] for _, old in rounds.carried), *(write.target for write in graph.writes)}
    for node in graph.lines:
        if not changing.isdisjoint(node.inputs) or (rounds.numbers and node.operation is operations.NUMBER):
            changing.add(node)
    return changing


def _separate_outputs(graph: Graph, invariant: Collection[Node]) -> None:
    """Make each output a value that every round stores, and stores for it alone."""
    taken = set(graph.inputs)

    def separate(output: Node) -> Node:
        node = unshaped(output)
        if node in taken or node in invariant:
            node = graph.add(_copy(node), graph.lines[output])
        taken.add(node)
        return node

    graph.writes = [write._replace(value=separate(write.value)) for write in graph.writes]
    graph.results = list(map(separate, graph.results))
