"""Index arithmetic: where in an array a loop's element lies, as a formula that simplifies itself."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from arena.layout import Shape


@dataclass(frozen=True, slots=True)
class Variable:
    """A loop's counter, which runs from 0 up to `size`."""

    number: int
    size: int


@dataclass(frozen=True, slots=True)
class Digit:
    """`of // divisor % modulus`, or without a modulus the quotient. `of` is never negative."""

    of: Index
    divisor: int
    modulus: int


@dataclass(frozen=True, slots=True)
class Clamp:
    """`of`, held between 0 and `most`. A `loose` one may be any of those where `of` is not."""

    of: Index
    most: int
    loose: bool = False


Atom: TypeAlias = Variable | Digit | Clamp


def _bounds(atom: Atom) -> tuple[int, int]:
    if isinstance(atom, Variable):
        return 0, atom.size - 1
    if isinstance(atom, Clamp):
        return max(atom.of.low, 0), min(atom.of.high, atom.most)
    if atom.modulus:
        return 0, atom.modulus - 1
    return atom.of.low // atom.divisor, atom.of.high // atom.divisor


class Index:
    """A constant plus multiples of atoms. Its values lie from `low` to `high`."""

    __slots__ = ("_hash", "constant", "depth", "high", "low", "terms")

    def __init__(self, terms: Mapping[Atom, int] | None = None, constant: int = 0) -> None:
        self.terms = {atom: factor for atom, factor in (terms or {}).items() if factor}
        self.constant = self.low = self.high = constant
        self.depth = 0
        for atom, factor in self.terms.items():
            ends = [factor * end for end in _bounds(atom)]
            self.low += min(ends)
            self.high += max(ends)
            self.depth = max(self.depth, 0 if isinstance(atom, Variable) else atom.of.depth + 1)
        self._hash = hash((frozenset(self.terms.items()), constant))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Index) and (self.constant, self.terms) == (other.constant, other.terms)
        )

    def __repr__(self) -> str:
        return f"Index({self.terms}, {self.constant})"

    def __add__(self, other: Index | int) -> Index:
        return combination([(1, self), (1, other)])

    def __sub__(self, other: Index | int) -> Index:
        return combination([(1, self), (-1, other)])

    def __mul__(self, factor: int) -> Index:
        return combination([(factor, self)])

    def __floordiv__(self, divisor: int) -> Index:
        if divisor == 1:
            return self
        whole, rest = self._split(divisor)
        if rest.high < divisor:
            return whole
        if (factored := rest._factored(divisor)) is not None:
            step, coarse, _ = factored
            return whole + coarse // (divisor // step)
        if (digit := rest._only_digit()) is not None and not digit.modulus % divisor:
            return whole + Index({Digit(digit.of, digit.divisor * divisor, digit.modulus // divisor): 1})
        return whole + Index({Digit(rest, divisor, 0): 1})

    def __mod__(self, modulus: int) -> Index:
        rest = self._split(modulus)[1]
        if rest.high < modulus:
            return rest
        for atom, factor in rest.terms.items():  # a roll of a roll
            if isinstance(atom, Digit) and atom.divisor == 1 and not atom.modulus % modulus:
                return (rest - Index({atom: factor}) + atom.of * factor) % modulus
        if (factored := rest._factored(modulus)) is not None:
            step, coarse, fine = factored
            return coarse % (modulus // step) * step + fine
        if (digit := rest._only_digit()) is not None and not digit.modulus % modulus:
            return Index({Digit(digit.of, digit.divisor, modulus): 1})
        return Index({Digit(rest, 1, modulus): 1})

    def clamped(self, most: int, loose: bool = False) -> Index:
        if self.high <= 0 or self.low >= most or not most:
            return Index(None, 0 if self.high <= 0 else most)
        if self.low >= 0 and self.high <= most:
            return self
        if loose and (factored := self._factored(most + 1)) is not None:  # neighbours stay neighbours
            step, coarse, fine = factored
            return coarse.clamped(most // step, loose) * step + fine
        return Index({Clamp(self, most, loose): 1})

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """`whole` and `rest`, with `whole * divisor + rest` equal to this and `0 <= rest.low < divisor`."""
        whole = {atom: factor // divisor for atom, factor in self.terms.items() if not factor % divisor}
        rest = Index({atom: factor for atom, factor in self.terms.items() if factor % divisor}, self.constant)
        carried = rest.low // divisor
        return Index(whole, carried), Index(rest.terms, rest.constant - carried * divisor)

    def _factored(self, divisor: int) -> tuple[int, Index, Index] | None:
        """This as `step * coarse + fine`, for a `step` that divides `divisor` and is above every `fine`."""
        step = divisor
        for factor in sorted(map(abs, self.terms.values()), reverse=True):
            if (step := math.gcd(step, factor)) == 1:
                break
            coarse, fine = self._split(step)
            if fine.high < step:
                return step, coarse, fine
        return None

    def _only_digit(self) -> Digit | None:
        (atom, factor), *others = self.terms.items()
        return atom if isinstance(atom, Digit) and factor == 1 and not others and not self.constant else None

    def at(self, values: Sequence[Any]) -> Any:
        """With each variable replaced: by other indices, or by NumPy's integers."""

        def value(atom: Atom) -> Any:
            if isinstance(atom, Variable):
                return values[atom.number]
            inner = atom.of.at(values)
            if isinstance(atom, Clamp):
                is_formula = isinstance(inner, Index)
                return inner.clamped(atom.most, atom.loose) if is_formula else np.clip(inner, 0, atom.most)
            return inner // atom.divisor % atom.modulus if atom.modulus else inner // atom.divisor

        parts = [(factor, value(atom)) for atom, factor in self.terms.items()]
        if not values or isinstance(values[0], Index):
            return combination([*parts, (1, self.constant)])
        return sum((factor * part for factor, part in parts), self.constant)

    @property
    def variables(self) -> frozenset[int]:
        return frozenset(each.number for each in variables_in(self))


def variables_in(index: Index) -> Iterator[Variable]:
    for atom in index.terms:
        yield from [atom] if isinstance(atom, Variable) else variables_in(atom.of)


def variables_of(atom: Atom) -> frozenset[int]:
    return frozenset([atom.number]) if isinstance(atom, Variable) else atom.of.variables


def combination(parts: Iterable[tuple[int, Index | int]]) -> Index:
    """The sum of each factor times its index, in which neighbouring digits of one number are joined again."""
    terms: dict[Atom, int] = {}
    constant = 0
    for scale, part in parts:
        constant += scale * (part.constant if isinstance(part, Index) else part)
        for atom, factor in part.terms.items() if isinstance(part, Index) else ():
            terms[atom] = terms.get(atom, 0) + scale * factor
    digits = [atom for atom, factor in terms.items() if isinstance(atom, Digit) and factor]
    for low in digits:
        for high in digits:
            neighbours = high.divisor == low.divisor * low.modulus and high.of == low.of
            if neighbours and terms[high] == terms[low] * low.modulus:
                factor, joined = terms.pop(low), low.of // low.divisor
                del terms[high]
                joined = joined % (low.modulus * high.modulus) if high.modulus else joined
                return combination([(1, Index(terms, constant)), (factor, joined)])
    return Index(terms, constant)


def variable(number: int, size: int) -> Index:
    return Index({Variable(number, size): int(size > 1)})


def counters(shape: Shape) -> list[Index]:
    return [variable(axis, side) for axis, side in enumerate(shape)]


def ravel(coordinates: Sequence[Index], shape: Shape) -> Index:
    """The place in C order. An axis of length 1 is broadcast."""
    return combination(
        (math.prod(shape[axis + 1 :]) * (side > 1), coordinates[axis]) for axis, side in enumerate(shape)
    )


@functools.lru_cache(maxsize=4096)
def unravel(place: Index, shape: Shape) -> tuple[Index, ...]:
    """The coordinates of a place in C order, which must lie inside `shape`."""
    coordinates = []
    for axis, side in enumerate(shape):
        quotient = place // max(math.prod(shape[axis + 1 :]), 1)
        coordinates.append(
            Index() if side <= 1 else quotient % side if math.prod(shape[:axis]) > 1 else quotient
        )
    return tuple(coordinates)


@functools.lru_cache(maxsize=1024)
def in_c_order(shape: Shape) -> Index:
    return ravel(counters(shape), shape)


def strided(shape: Shape, strides: Shape, offset: int = 0) -> Index:
    return combination([*zip(strides, counters(shape), strict=True), (1, offset)])
