"""Programs that are the same on both back ends, because they only arrange other programs and plans."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from arena.backends.protocol import NO_WORK, Backend, Operand, PlanKey, Program, Stream, identity
from arena.graph.node import Node
from arena.graph.operations import FFT, ROLL
from arena.graph.tracer import trace
from arena.layout import Layout, Span
from arena.memory.sizes import aligned

Step = Callable[[Stream, int, int], None]


def _step(
    backend: Backend,
    formula: Any,
    target: Span,
    sources: Sequence[Span],
    bases: tuple[int, int],
    *scalars: Any,
) -> Step:
    """A map between parts of two arrays, which lie at `bases` now and at other addresses when it runs."""
    operands: list[Operand] = [*sources, *(scalar.dtype for scalar in scalars)]
    run = backend.lower(trace(formula, operands), target, operands).run
    to, offsets = target.address - bases[0], [source.address - bases[1] for source in sources]
    return lambda stream, out, source: run(
        stream, out + to, 0, *[source + each for each in offsets], *scalars
    )


class Roll:
    """One copy for each corner."""

    work = NO_WORK

    def __init__(self, backend: Backend, node: Node, out: Span, source: Span) -> None:
        def cuts(side: int, shift: int) -> list[tuple[slice, slice]]:
            ahead, around = (
                (slice(shift, side), slice(side - shift)),
                (slice(shift), slice(side - shift, side)),
            )
            return [ahead, around] if shift else [ahead]

        self._steps = []
        for corner in itertools.product(*map(cuts, node.shape, *node.attributes)):
            to, origin = (tuple(cut[side] for cut in corner) for side in (0, 1))
            self._steps.append(
                _step(backend, identity, out[to], [source[origin]], (out.address, source.address))
            )

    def run(self, stream: Stream, out: int, work: int, *operands: Any) -> None:
        for step in self._steps:
            step(stream, out, operands[0])


def own_mirrors(spectrum: Span, length: int) -> Span:
    """The columns of a half spectrum that hold their own negative frequencies: the first, and Nyquist's."""
    return spectrum[..., :: length // 2] if length % 2 == 0 else spectrum[..., :1]


def mirror_pairs(axes: int) -> Iterator[tuple[Any, Any]]:
    """Indices into `own_mirrors`: each part, and the part with its negative frequencies."""
    zero, others = (slice(1), slice(1)), (slice(1, None), slice(None, 0, -1))
    for pairs in itertools.product((zero, others), repeat=axes - 1):
        here, opposite = ((..., *(pair[side] for pair in pairs), slice(None)) for side in (0, 1))
        yield here, opposite


def _hermitian_part(value: Any, opposite: Any, factor: Any) -> Any:
    return value * (factor * 0.5) + opposite.conj() * (factor * 0.5)


def plan_key(fft: Node) -> PlanKey:
    sides, dtype, inverse, _, leading = fft.attributes
    batch = fft.shape[len(sides) :] if leading else fft.shape[: -len(sides)]
    return PlanKey(sides, dtype, math.prod(batch), inverse, interleaved=leading)


class Transform:
    """An FFT. Converting, scaling and reordering the input are one pass, which is skipped where it can be."""

    def __init__(self, backend: Backend, node: Node, out: Span, source: Span) -> None:
        sides, dtype, inverse, factor, _ = node.attributes
        key = plan_key(node)
        self._plan = backend.make_plan(key)
        self._given, self._result = (key.spectrum, key.signal) if inverse else (key.signal, key.spectrum)
        given, real = Layout.of(source.shape, self._given.dtype), dtype.kind == "f"
        destroyed = real and inverse
        ready = source.dtype == given.dtype and source.contiguous and factor == 1
        self._loads: list[Step] = []
        self._staged = 0  # the bytes of the work area that hold the input; without any, the result does
        if destroyed or not ready or source.address % key.spectrum.dtype.itemsize:
            self._staged = aligned(given.nbytes) if real else 0
            loaded = Span(0 if real else out.address, given)
            bases = loaded.address, source.address
            formula, scalars = (identity, ()) if factor == 1 else (np.multiply, (factor,))
            self._loads.append(_step(backend, formula, loaded, [source], bases, *scalars))
            # NumPy's inverse real transform ignores what is not Hermitian, and cuFFT's does not.
            for here, opposite in mirror_pairs(len(sides)) if destroyed else ():
                target, columns = (own_mirrors(span, sides[-1]) for span in (loaded, source))
                pair = columns[here], columns[opposite]
                self._loads.append(_step(backend, _hermitian_part, target[here], pair, bases, factor))
        self.work = type(self._plan.work).of((self._staged + self._plan.work.nbytes,), np.uint8)

    def run(self, stream: Stream, out: int, work: int, *operands: Any) -> None:
        (source,) = operands
        given = source if not self._loads else work if self._staged else out
        for load in self._loads:
            load(stream, given, source)
        area = Span(work + self._staged, self._plan.work)
        self._plan.run(Span(given, self._given), Span(out, self._result), area, stream)


class Nothing:
    """For a result without elements."""

    work = NO_WORK

    def run(self, stream: Stream, out: int, work: int, *operands: Any) -> None:
        pass


def lower(backend: Backend, root: Node, out: Span, operands: Sequence[Operand]) -> Program:
    """As `Backend.lower`, for every operation."""
    if not out.size:
        return Nothing()
    if root.operation not in (ROLL, FFT):
        return backend.lower(root, out, operands)
    assert isinstance(operands[0], Span)
    if root.operation is ROLL:
        return Roll(backend, root, out, operands[0])
    return Transform(backend, root, out, operands[0])
