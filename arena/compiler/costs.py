"""Roughly what a value costs to compute where it is needed, instead of being loaded."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from arena.compiler.elements import has_elements
from arena.graph import operations
from arena.graph.node import Node
from arena.graph.values import size

LOAD_COST = 2
SMALL_SHARE = 1 / 8  # of the elements of the value that uses it
MOST_COUNTED = 64  # nodes; whatever needs more is dear enough

_SIMPLE = """add subtract multiply negative positive square absolute conjugate minimum maximum equal not_equal
    less greater less_equal greater_equal bitwise_and bitwise_or bitwise_xor invert logical_and logical_or
    logical_not isnan isfinite floor ceil rint cast imag complex where update iota"""
_COSTS = dict.fromkeys(_SIMPLE.split(), 1) | dict.fromkeys(("divide", "reciprocal", "sqrt", "take"), 4)
_COSTS |= dict.fromkeys(("constant", "number", "view", "bitcast", "copy"), 0)
_OTHER_COST = 10


class Cost(NamedTuple):
    """In additions, for one element."""

    arithmetic: int
    total: int  # with the loads
    arrays: int  # how many of those read an array of about its own size
    passes: int  # on the host, where a dear operation counts as many
    follows_a_transform: bool = False


class Costs:
    def __init__(self, nodes: Iterable[Node], stored: Collection[Node]) -> None:
        self._stored = stored
        # Each value with all that it would compute, back to what is stored anyway.
        self._needs: dict[Node, frozenset[Node] | None] = {}
        for node in nodes:
            parts = [frozenset([each]) if self._loaded(each) else self._needs[each] for each in node.inputs]
            needs = frozenset([node]).union(*(part for part in parts if part is not None))
            self._needs[node] = None if None in parts or len(needs) > MOST_COUNTED else needs

    def _loaded(self, node: Node) -> bool:
        return node in self._stored or not has_elements(node)

    def of(self, node: Node) -> Cost:
        if (needs := self._needs[node]) is None:
            return Cost(MOST_COUNTED, MOST_COUNTED, MOST_COUNTED, MOST_COUNTED)
        loads = {each for each in needs if each is not node and self._loaded(each)}
        # What is broadcast is either cheap or stored.
        small = {each for each in needs - loads if size(each) <= SMALL_SHARE * size(node)}
        large = list(map(_own_cost, needs - loads - small))
        arithmetic = sum(large) + min(sum(map(_own_cost, small)), LOAD_COST)
        passes = sum(each if each >= _OTHER_COST else bool(each) for each in large)
        arrays = sum(2 * size(each) >= size(node) for each in loads)
        follows = any(each.operation is operations.TRANSFORM for each in loads)
        return Cost(arithmetic, arithmetic + LOAD_COST * len(loads), arrays, passes, follows)


def _own_cost(node: Node) -> int:
    cost = _COSTS.get(node.operation.name, _OTHER_COST)
    if node.operation.name == "absolute" and node.inputs[0].dtype.kind == "c":
        return _OTHER_COST
    return 2 * cost if node.dtype.kind == "c" and node.operation is not operations.CAST else cost
