"""Compiled steps and the arrays between them, planned ahead so that a call takes their memory at once."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from arena.compiled.function import Compiled
from arena.compiled.programs import Program, shared_scratch
from arena.layout import Layout, Shape, Span
from arena.registration.packing import Packing
from arena.runtime.call import Call


class Slot:
    """An array that has its `span` once `place` has given it one."""

    span: Span

    def __init__(self, shape: Shape, dtype: DTypeLike) -> None:
        self.layout = Layout.of(shape, dtype)


def room_for(slots: list[Slot]) -> Layout:
    return Packing(*(slot.layout for slot in slots)).layout


def place(slots: list[Slot], block: Span) -> None:
    for slot, span in zip(slots, Packing(*(slot.layout for slot in slots)).spans(block), strict=True):
        slot.span = span


class Step:
    """A compiled function from slots to slots of its own."""

    def __init__(self, program: Program, scratch: Slot, operands: tuple[Slot, ...]) -> None:
        self._program, self._scratch, self._operands = program, scratch, operands
        self.results = [Slot(each.shape, each.dtype) for each in program.results]

    def __call__(self) -> None:
        self._program.run(self._scratch.span, *(slot.span for slot in (*self._operands, *self.results)))


class Chain:
    """Its steps run in turn, and share their scratch."""

    def __init__(self, call: Call) -> None:
        self.call, self._scratch = call, Slot((0,), "uint8")
        self.slots = [self._scratch]
        self._programs: list[Program] = []

    def slot(self, shape: Shape, dtype: DTypeLike) -> Slot:
        self.slots.append(Slot(shape, dtype))
        return self.slots[-1]

    def step(self, function: Compiled, *operands: Slot, **static: Any) -> Step:
        self._programs.append(Program(self.call, function, *(slot.layout for slot in operands), **static))
        self._scratch.layout = shared_scratch(*self._programs)
        step = Step(self._programs[-1], self._scratch, operands)
        self.slots += step.results
        return step
