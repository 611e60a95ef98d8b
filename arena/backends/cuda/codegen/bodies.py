"""The statements of a compiled kernel for one chunk of elements, and the parameters that they need."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

from arena.backends.cuda.codegen.expressions import expression
from arena.backends.cuda.codegen.types import c_type
from arena.graph import operations
from arena.graph.indices import Atom, Clamp, Index, Variable, variables_in, variables_of
from arena.graph.node import Node
from arena.graph.schedule import Storage, Store
from arena.layout import DType

# A kernel's variables, by number. `lane` counts the elements of a chunk.
LANE, CHUNK, KEPT, PART = range(4)
_VARIABLES = ("lane", "chunk", "kept", "part")


class Parameters:
    """In the order of their first use, so that kernels which do the same have the same source."""

    def __init__(self) -> None:
        self.arrays: dict[tuple[Storage, DType], str] = {}
        self.numbers: dict[tuple[int, DType], str] = {}
        self.serials = itertools.count()
        self.reach = 0  # of the indices, which may count in a value that is far larger than any array

    def array(self, storage: Storage, dtype: DType) -> str:
        return self.arrays.setdefault((storage, dtype), f"array{len(self.arrays)}")

    def number(self, node: Node) -> str:
        name = self.numbers.setdefault((node.attributes[0], node.dtype), f"number{len(self.numbers)}")
        return f"{c_type(node.dtype)}{{{name}_re, {name}_im}}" if node.dtype.kind == "c" else name

    def declared(self) -> str:
        found = [f"{c_type(dtype)}* {name}" for (_, dtype), name in self.arrays.items()]
        for (_, dtype), name in self.numbers.items():
            part = c_type(dtype.type().real.dtype)
            found += [f"{part} {name}_re", f"{part} {name}_im"] if dtype.kind == "c" else [f"{part} {name}"]
        return ", ".join(found)


def indented(lines: Iterable[str]) -> list[str]:
    return [line if line.startswith("#") else f"    {line}" for line in lines]


@functools.lru_cache(maxsize=1024)
def _located(index: Index, coordinates: tuple[Index, ...], places: tuple[Index, ...]) -> Index:
    found: Index = index.at(coordinates).at(places)
    return found


class Body:
    """A load or store of a whole chunk is one instruction.

    `coordinates` give the loop's element from flat places, and `places` those from the kernel's variables.
    In two steps, the digits of a place join up again before it is split into lanes.
    """

    def __init__(
        self,
        parameters: Parameters,
        coordinates: Sequence[Index],
        places: Sequence[Index],
        width: int,
        given: Mapping[Node, str] | None = None,
    ) -> None:
        self._parameters, self._width = parameters, width
        self._coordinates, self._places = tuple(coordinates), tuple(places)
        self.before: list[str] = []
        self.each: list[str] = []  # the statements for one lane
        self._after: list[str] = []
        self.names = dict(given or {})
        self._packs: dict[tuple[str, Index], str] = {}
        self._atoms: dict[Atom, str] = {}
        self._varying = set(self.names)  # the nodes that differ from lane to lane

    def lines(self) -> list[str]:
        loop = f"for (Index lane = 0; lane < {self._width}; ++lane) {{"
        return [*self.before, "#pragma unroll", loop, *indented(self.each), "}", *self._after]

    def _declare(self, kind: str, letter: str, value: str, varies: bool) -> str:
        name = f"{letter}{next(self._parameters.serials)}"
        (self.each if varies else self.before).append(f"const {kind} {name} = {value};")
        return name

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Variable):
            return _VARIABLES[atom.number]
        if atom not in self._atoms:
            inner = self._index(atom.of)
            if isinstance(atom, Clamp):
                value = f"clamp<Index>({inner}, {atom.most})"
            else:
                value = (f"({inner})" if " " in inner else inner) + f" / {atom.divisor}" * (atom.divisor > 1)
                value += f" % {atom.modulus}" * bool(atom.modulus)
            self._atoms[atom] = self._declare("Index", "i", value, LANE in variables_of(atom))
        return self._atoms[atom]

    def _index(self, index: Index) -> str:
        self._parameters.reach = max(self._parameters.reach, index.high, -index.low)
        terms = sorted(index.terms.items(), key=lambda term: -abs(term[1]))
        parts = [
            (factor, f"{abs(factor)} * " * (abs(factor) > 1) + self._atom(atom)) for atom, factor in terms
        ]
        parts += [(index.constant, str(abs(index.constant)))] * (bool(index.constant) or not parts)
        return " ".join(f"{'-' if sign < 0 else '+'} {text}" for sign, text in parts).removeprefix("+ ")

    def _located(self, index: Index) -> Index:
        return _located(index, self._coordinates, self._places)

    def _start_of_chunk(self, place: Index, dtype: DType) -> Index | None:
        """If the chunk's elements lie side by side, and aligned."""
        start = place - Index({Variable(LANE, self._width): 1})
        aligned = not any(each % self._width for each in (start.constant, *start.terms.values()))
        fits = 1 < self._width <= 16 // dtype.itemsize
        return start if fits and aligned and LANE not in start.variables else None

    def take(self, node: Node, name: str) -> None:
        self.names[node] = name
        self._varying.add(node)

    def compute(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            kind, varies = c_type(node.dtype), not self._varying.isdisjoint(node.inputs)
            if node.operation is operations.NUMBER:
                self.names[node] = self._parameters.number(node)
            elif node.operation is operations.LOAD:
                varies = self._load(node, varies)
            elif node.operation is operations.POSITION:
                place = self._located(*node.attributes)
                varies = LANE in place.variables
                self.names[node] = self._declare(kind, "v", f"with_sign(Index({self._index(place)}))", varies)
            else:
                value = expression(node, self.names)
                self.names[node] = self._declare(kind, "v", value, varies) if node.inputs else value
            if varies:
                self._varying.add(node)

    def _load(self, node: Node, varies: bool) -> bool:
        storage, index = node.attributes
        array, place = self._parameters.array(storage, node.dtype), storage.with_gaps(self._located(index))
        varies = varies or LANE in place.variables
        if not node.inputs and (start := self._start_of_chunk(place, node.dtype)) is not None:
            self.names[node] = f"{self._pack(array, start, storage.streams)}[lane]"
        elif (
            varies
            and not node.inputs
            and self._width > 2
            and (parts := self._shifted(array, place, node.dtype))
        ):
            name = f"v{next(self._parameters.serials)}"
            self.before.append(f"const {c_type(node.dtype)} {name}[] = {{{', '.join(parts)}}};")
            self.names[node] = f"{name}[lane]"
        else:
            at = " + ".join([self._index(place), *(f"Index({self.names[each]})" for each in node.inputs)])
            value = f"load<1, true>(&{array}[{at}])[0]" if storage.streams else f"{array}[{at}]"
            self.names[node] = self._declare(c_type(node.dtype), "v", value, varies)
        return varies

    def _pack(self, array: str, start: Index, streams: bool = False) -> str:
        if (array, start) not in self._packs:
            whole = f"load<{self._width}{', true' * streams}>(&{array}[{self._index(start)}])"
            self._packs[array, start] = self._declare("auto", "v", whole, False)
        return self._packs[array, start]

    def _shifted(self, array: str, place: Index, dtype: DType) -> list[str] | None:
        """The elements of a chunk that straddles two aligned ones, as after a roll."""
        width = self._width
        known = {atom.number: Index({atom: 1}) for atom in variables_in(place)}
        others = [known.get(number, Index()) for number in (CHUNK, KEPT, PART)]
        places = [place.at([Index(None, lane), *others]) for lane in range(width)]
        starts = [each - each.constant % width for each in places]
        aligned = not any(factor % width for each in places for factor in each.terms.values())
        if not (aligned and len(set(starts)) == 2 and width <= 16 // dtype.itemsize):
            return None
        return [
            f"{self._pack(array, start)}[{each.constant % width}]"
            if starts.count(start) > 1
            else f"{array}[{self._index(each)}]"
            for each, start in zip(places, starts, strict=True)
        ]

    def is_zero(self, index: Index) -> str:
        """Of an index in the kernel's variables."""
        return f"{self._index(index)} == 0"

    def store(self, stores: Iterable[Store], miss: Index | None = None) -> None:
        """With a `miss`, only where that is 0."""
        guard = f"if ({self.is_zero(miss)}) " if miss is not None and miss.terms else ""
        for storage, index, value in stores:
            array, place = (
                self._parameters.array(storage, value.dtype),
                storage.with_gaps(self._located(index)),
            )
            function = "store<true>" if storage.streams else "store"
            if (start := self._start_of_chunk(place, value.dtype)) is None:
                target, name = f"{array}[{self._index(place)}]", self.names[value]
                plain, streaming = f"{target} = {name};", f"{function}(&{target}, filled<1>({name}));"
                self.each.append(guard + (streaming if storage.streams else plain))
                continue
            pack, at = f"out{next(self._parameters.serials)}", self._index(start)
            self.before.append(f"Pack<{c_type(value.dtype)}, {self._width}> {pack};")
            self.each.append(f"{pack}[lane] = {self.names[value]};")
            self._after.append(f"{guard}{function}(&{array}[{at}], {pack});")
