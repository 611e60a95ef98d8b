"""One template against many frames."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any, Self

from arena.core.call import Call, NewArray
from arena.core.leased import on_device
from arena.errors import ArenaClosed
from arena.fft._common import working_dtype
from arena.layout import DType, Layout, ShapeLike, Span, checked_shape
from arena.pipelines._filters import choose_filter
from arena.pipelines._sweep import Mode, Sweep
from arena.pipelines._tally import count_on_host, refuse_non_finite, require_transformable
from arena.pipelines.correlation._stacks import SKIP_THE_CHECK, sweep_stack

if TYPE_CHECKING:
    from arena.core.arena import Arena
    from arena.core.array import Array


class Correlator:
    """`correlate(frame, template, mode)` for frames of `shape`, with the template transformed once.

    It holds the template's spectrum in the arena until `close()`. Several threads may call it at once.
    """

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
        with Call(arena, stream, "Correlator", template) as call:
            source = call.source(template)
            require_transformable({"a frame": shape, "template": source.shape})
            self._sweep = Sweep.of(shape, source.shape, mode, correlates=True)
            self._arena = call.arena
            # A copy on the host, for the spectrum that frames of a wider dtype will need.
            on_host = call.get(source) if isinstance(source, Span) else source
            self._template = on_host.astype(working_dtype(source.dtype))
        if check_finite:
            count = count_on_host(self._template[None])
            refuse_non_finite("template", count, self._template.size, SKIP_THE_CHECK)
        self._check_finite = check_finite
        self._spectra: dict[DType, Array] = {}
        self._lock = threading.RLock()
        self._closed = False
        self._spectrum(self._template.dtype, stream)

    def __call__(self, frames: Any, out: Any = None, *, stream: Any = None) -> Any:
        """The correlation of one frame, or of each in a stack. Stacks go in batches that fit the arena."""
        sweep = self._sweep
        with Call(self._arena, stream, "Correlator", frames, out) as call:
            source = call.source(frames)
            stack, shape = source.shape[: -len(sweep.shape)], source.shape[-len(sweep.shape) :]
            if shape != sweep.shape or len(stack) > 1:
                raise ValueError(
                    f"this Correlator takes a frame of shape {sweep.shape} or a stack of them, "
                    f"not shape {source.shape}"
                )
            dtype = working_dtype(source.dtype, self._template.dtype)
            output = call.output(out, Layout.of((*stack, *sweep.out_shape), dtype), on_device(frames))
            with self._lock:  # so that close() cannot come before the call holds the spectrum
                spectrum = call.span(self._spectrum(dtype, stream))
            if not source.size:
                call.scratch(output.request)
                return output.finish()
            filter = choose_filter(call, sweep, dtype)
            return sweep_stack(
                call,
                filter,
                source,
                output,
                out=out,
                spectrum=spectrum,
                name="frames",
                check_finite=self._check_finite,
            )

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
        state = ", closed" if self._closed else ""
        return f"<Correlator of a {self._sweep.kernel_shape} template with {self._sweep.shape} frames{state}>"

    def _spectrum(self, dtype: DType, stream: Any) -> Array:
        if self._closed:
            raise ArenaClosed("this Correlator is closed: make a new one")
        if dtype not in self._spectra:
            with Call(self._arena, stream, "Correlator") as call:
                filter = choose_filter(call, self._sweep, dtype)
                kept = NewArray(filter.spectrum, kept=True)
                spectrum, work = call.scratch(kept, filter.kernel_work)
                filter.load_kernel(spectrum, self._template)
                filter.transform_kernel(spectrum, work)
            self._spectra[dtype] = kept.array
        return self._spectra[dtype]
