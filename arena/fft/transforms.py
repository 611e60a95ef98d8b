"""The four transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from arena.arrays.arena import Arena, allocator_for
from arena.arrays.methods import namespace
from arena.backends.programs import own_mirrors
from arena.backends.protocol import Plan, PlanKey
from arena.fft.arguments import scale, transform_sides
from arena.fft.buffers import inplace_span, load_resized, make_hermitian
from arena.layout import Layout, Span, working_dtype
from arena.runtime.buffer import on_device
from arena.runtime.call import Call, Data, Request
from arena.runtime.output import Output
from arena.runtime.recording import recorder


class _Layouts:
    """Those on both sides of a transform."""

    def __init__(self, source: Any, s: Any, axes: Any, norm: str | None, real: bool, inverse: bool) -> None:
        if real and not inverse and source.dtype.kind == "c":
            raise TypeError(f"rfftn needs real input, not {source.dtype}: use fftn")
        self.source, self.real, self.inverse = source, real, inverse
        self.sides = transform_sides(source.shape, s, axes, real=real, inverse=inverse)
        self.factor = scale(norm, self.sides, inverse=inverse)
        batch = source.shape[: source.ndim - len(self.sides)]
        self.count = math.prod(batch)
        complex_dtype = np.result_type(working_dtype(source.dtype), np.complex64)
        self.signal = Layout.of(
            (*batch, *self.sides), np.finfo(complex_dtype).dtype if real else complex_dtype
        )
        self.spectrum = Span(0, self.signal).half_spectrum().layout if real else self.signal
        self.given, self.result = (self.spectrum, self.signal) if inverse else (self.signal, self.spectrum)

    def over(self, source: Span) -> Span:
        """The result's place, in the memory of the input."""
        if (source.shape, source.dtype) != (self.given.shape, self.given.dtype):
            raise ValueError(
                f"inplace=True cannot resize or convert: it takes {self.given}, not {source.layout}"
            )
        return source.as_layout(self._padded if self.real and self.inverse else self.result)

    @property
    def _padded(self) -> Layout:
        return Layout.padded(self.signal.shape, self.signal.dtype)


class _Transform(_Layouts):
    """The steps of one call."""

    def __init__(self, call: Call, source: Data, *options: Any) -> None:
        super().__init__(source, *options)
        self.call = call

    def in_place(self) -> Span:
        source = self.source
        target = self.over(source)
        if self.count:
            plan = self._plan(in_place=True)
            work, mirrors = self.call.scratch(plan.work, self._mirrors)
            self._run(plan, source, target, work, mirrors)
        return target

    def out_of_place(self, out: Any, to_device: bool) -> Any:
        call, source = self.call, self.source
        output = Output(call, out, self.result, to_device)
        if not self.count:
            call.scratch(output.request)
            return output.finish()
        buffer: Request = output.buffer
        if isinstance(buffer, Span) and not self._aligned(buffer):
            buffer = self.result
        destroys_input = self.real and self.inverse
        direct = not destroys_input and isinstance(source, Span) and self._ready(source)
        plan = self._plan(in_place=not direct and not destroys_input)
        target, work, mirrors, given = call.scratch(
            buffer, plan.work, self._mirrors, self.given if destroys_input else None
        )
        if direct:
            given = source
        else:
            if not destroys_input:
                given = target.as_layout(self._padded) if self.real else target
            load_resized(call, given, source)
        self._run(plan, given, target, work, mirrors)
        return output.finish(target)

    @property
    def _mirrors(self) -> Layout | None:
        if not (self.real and self.inverse):
            return None
        return Layout.of(own_mirrors(Span(0, self.spectrum), self.sides[-1]).shape, self.spectrum.dtype)

    def _aligned(self, span: Span) -> bool:
        return span.address % self.spectrum.dtype.itemsize == 0

    def _ready(self, span: Span) -> bool:
        alike = (span.shape, span.dtype) == (self.given.shape, self.given.dtype)
        return alike and span.contiguous and self._aligned(span)

    def _plan(self, *, in_place: bool) -> Plan:
        return self.call.plan(
            PlanKey(self.sides, self.signal.dtype, self.count, self.inverse, in_place and self.real)
        )

    def _run(self, plan: Plan, source: Span, target: Span, work: Span, mirrors: Span | None) -> None:
        if mirrors is not None:
            make_hermitian(self.call, source, self.sides, mirrors)
        plan.run(source, target, work, self.call.stream)
        if self.factor != 1:
            # As real numbers, so that an infinite part does not make the other one NaN.
            parts = target.view(np.finfo(target.dtype).dtype)
            self.call.map(np.multiply, parts, parts, self.factor)


def _transform(
    name: str,
    a: Any,
    s: Any,
    axes: Any,
    norm: str | None,
    out: Any,
    inplace: bool,
    arena: Arena | None,
    stream: Any,
) -> Any:
    real, inverse = "r" in name, name.startswith("i")
    if inplace and out is not None:
        raise ValueError("inplace=True writes over the input, so it takes no out=")
    if recorder() is not None:
        return _recorded(name, a, (s, axes, norm, real, inverse), out, inplace)
    with Call(allocator_for(arena, a, out), stream, name) as call:
        source = inplace_span(call, a) if inplace else call.source(a)
        transform = _Transform(call, source, s, axes, norm, real, inverse)
        if not inplace:
            return transform.out_of_place(out, on_device(a))
        return a._viewing(transform.in_place())


def _recorded(name: str, a: Any, options: tuple[Any, ...], out: Any, inplace: bool) -> Any:
    """In a compiled function, with the checks and the dtypes of a call."""
    xp = namespace()  # an import would load it, and einops, for every pipeline
    source: Any = inplace_span(None, a) if inplace else xp.asarray(a)
    layouts = _Layouts(source, *options)
    out = a._viewing(layouts.over(source)) if inplace else out
    given = (a if inplace else source).astype(layouts.given.dtype, copy=False)
    axes = range(-len(layouts.sides), 0)
    return getattr(xp.fft, name)(given, layouts.sides, axes, options[2], out)


def _public(name: str, summary: str) -> _Signature:
    def transform(
        a: Any,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        norm: str | None = None,
        out: Any = None,
        *,
        inplace: bool = False,
        arena: Arena | None = None,
        stream: Any = None,
    ) -> Any:
        return _transform(name, a, s, axes, norm, out, inplace, arena, stream)

    transform.__name__ = transform.__qualname__ = name
    transform.__module__ = "arena.fft"
    transform.__doc__ = (
        f"{summary}\n\n`s`, `axes`, `norm` and `out` are as in `numpy.fft.{name}`, over the last one to "
        "three axes. NumPy input gives a NumPy array, and device input an arena array. `inplace=True` "
        "overwrites an arena array and returns a view on its lease."
    )
    return transform


class _Signature(Protocol):
    def __call__(
        self,
        a: Any,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        norm: str | None = None,
        out: Any = None,
        *,
        inplace: bool = False,
        arena: Arena | None = None,
        stream: Any = None,
    ) -> Any: ...


fftn = _public("fftn", "The discrete Fourier transform.")
ifftn = _public("ifftn", "The inverse of `fftn`.")
rfftn = _public("rfftn", "Half the transform of real input. In place, it needs a `padded` array.")
irfftn = _public("irfftn", "The inverse of `rfftn`. In place, it gives a padded array.")
