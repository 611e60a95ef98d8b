"""One template against many frames."""

from __future__ import annotations

import threading
from typing import Any, Self

import numpy as np

from arena.arrays.arena import Arena, allocator_for
from arena.arrays.array import Array
from arena.compiled.programs import Program, staged
from arena.errors import ArenaClosed
from arena.layout import DType, Layout, ShapeLike, Span, checked_shape, working_dtype
from arena.runtime.buffer import on_device
from arena.runtime.call import Call, NewArray
from arena.runtime.output import Output
from arena.signal.checks import SKIP_THE_CHECK, count_on_host, refuse_non_finite, require_transformable
from arena.signal.filters import filter_stack, kernel_spectrum
from arena.signal.modes import Geometry, Mode
from arena.signal.tiles import in_tiles


class Correlator:
    """`correlate(frame, template, mode)` for frames of `shape`, with the template transformed once.

    It holds the template's spectrum in the arena until `close()`. Several threads may call it at once.
    """

    __module__ = "arena"

    def __init__(
        self,
        template: Any,
        shape: ShapeLike,
        mode: Mode = "full",
        *,
        check_finite: bool = True,
        arena: Arena | None = None,
        stream: Any = None,
    ) -> None:
        shape = checked_shape(shape)
        with Call(allocator_for(arena, template), stream, "Correlator") as call:
            source = call.source(template)
            require_transformable({"a frame": shape, "template": source.shape})
            self._geometry = Geometry.of(shape, source.shape, mode, correlates=True)
            self._allocator = call.allocator
            # A copy on the host, for the spectrum that frames of a wider dtype will need.
            on_host = call.get(source) if isinstance(source, Span) else source
            self._template = on_host.astype(working_dtype(source.dtype))
        if check_finite:
            count = count_on_host(self._template[None])
            refuse_non_finite("template", count, self._template.size, SKIP_THE_CHECK)
        self._check_finite = check_finite
        with np.errstate(over="ignore"):
            self._mass = float(abs(self._template).sum(dtype=float))
        self._spectra: dict[DType, Array] = {}
        self._lock = threading.RLock()
        self._closed = False
        self._spectrum(self._template.dtype, stream)

    def __call__(self, frames: Any, out: Any = None, *, stream: Any = None) -> Any:
        """The correlation of one frame, or of each in a stack. Stacks go in batches that fit the arena."""
        geometry = self._geometry
        with Call(self._allocator, stream, "Correlator") as call:
            source = call.source(frames)
            stack, shape = source.shape[: -len(geometry.shape)], source.shape[-len(geometry.shape) :]
            if shape != geometry.shape or len(stack) > 1:
                raise ValueError(
                    f"this Correlator takes a frame of shape {geometry.shape} or a stack of them, "
                    f"not shape {source.shape}"
                )
            dtype = working_dtype(source.dtype, self._template.dtype)
            output = Output(call, out, Layout.of((*stack, *geometry.out_shape), dtype), on_device(frames))
            with self._lock:  # so that close() cannot come before the call holds the spectrum
                spectrum = call.span(self._spectrum(dtype, stream))
            if not source.size:
                call.scratch(output.request)
                return output.finish()
            return filter_stack(call, geometry, source, spectrum, output, self._check_finite, self._mass)

    def close(self) -> None:
        """Give the spectrum back to the arena. Idempotent; calls under way finish."""
        with self._lock:
            self._closed = True
            while self._spectra:
                self._spectra.popitem()[1].release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        geometry, state = self._geometry, ", closed" if self._closed else ""
        return f"<Correlator of a {geometry.kernel_shape} template with {geometry.shape} frames{state}>"

    def _spectrum(self, dtype: DType, stream: Any) -> Array:
        if self._closed:
            raise ArenaClosed("this Correlator is closed: make a new one")
        if dtype not in self._spectra:
            with Call(self._allocator, stream, "Correlator") as call:
                template = call.source(self._template.astype(dtype, order="C"))
                room = staged(template, dtype)
                geometry = in_tiles(self._geometry, dtype, call.backend.traits)
                program = Program(call, kernel_spectrum, room, geometry=geometry, dtype=dtype)
                kept = NewArray(program.results[0], kept=True)
                scratch, loaded, spectrum = call.scratch(program.scratch, room, kept)
                call.load(loaded, template)
                program.run(scratch, loaded, spectrum)
            self._spectra[dtype] = kept.array
        return self._spectra[dtype]
