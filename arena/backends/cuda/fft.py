"""cuFFT plans that borrow their work area."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

import numpy as np
from nvmath.bindings import cufft

from arena.backends import reclaim
from arena.backends.cuda.context import Context, Resource
from arena.backends.cuda.driver import CudaError, CudaOutOfMemory, when_idle
from arena.backends.cuda.launch import Kernels
from arena.backends.cuda.programs import run_formula
from arena.backends.cuda.streams import Stream
from arena.backends.protocol import Plan, PlanKey, identity
from arena.layout import Span, WorkArea

_FORWARD, _INVERSE = -1, 1
# By the signal's type code, and whether the transform is an inverse.
_TRANSFORMS = {("f", False): "R2C", ("f", True): "C2R", ("d", False): "D2Z", ("d", True): "Z2D"}
_COMPLEX_TRANSFORMS = {"F": "C2C", "D": "Z2Z"}


def make_plan(context: Context, kernels: Kernels, key: PlanKey) -> Plan:
    try:
        return _make_plan(context, kernels, key)
    except CudaError:  # cuFFT also reports a lack of memory as an internal error
        if not reclaim.reclaim():
            raise
    return _make_plan(context, kernels, key)


def _make_plan(context: Context, kernels: Kernels, key: PlanKey) -> Plan:
    # cuFFT refuses some axes of length 1, and they transform nothing.
    long_axes = tuple(side for side in key.shape if side > 1)
    if long_axes and (key.dtype.kind == "c" or key.shape[-1] > 1):
        return CufftPlan(context, key._replace(shape=long_axes))
    as_complex = key._replace(shape=long_axes, dtype=np.result_type(key.dtype, np.complex64))
    return _CopyingPlan(kernels, key, CufftPlan(context, as_complex) if long_axes else None)


class CufftPlan:
    def __init__(self, context: Context, key: PlanKey) -> None:
        self._key = key
        name = _COMPLEX_TRANSFORMS.get(key.dtype.char) or _TRANSFORMS[key.dtype.char, key.inverse]
        self._execute = getattr(cufft, f"exec_{name.lower()}")
        self._direction = (_INVERSE if key.inverse else _FORWARD,) if key.dtype.kind == "c" else ()
        self._running = threading.RLock()  # the stream and the work area are state of the plan
        self._context = context
        self._plan = Resource(context, when_idle(_destroy), lambda: (0, self._checked(cufft.create)))
        self.work = WorkArea.of((self._checked(self._make, cufft.Type[name]),), np.uint8)

    def run(self, source: Span, target: Span, work: Span, stream: Stream | None) -> None:
        self._checked(
            self._run, source.address, target.address, work.address, 0 if stream is None else stream.handle
        )

    def _make(self, transform: Any) -> int:
        plan, shape = self._plan.handle, list(self._key.shape)
        cufft.set_auto_allocation(plan, 0)
        # Without embeddings, cuFFT takes rows as padded exactly when it runs in place.
        side = (
            (shape, self._key.batch, 1) if self._key.interleaved else (0, 1, 0)
        )  # embedding, stride, distance
        return int(cufft.make_plan_many64(plan, len(shape), shape, *side, *side, transform, self._key.batch))

    def _run(self, source: int, target: int, work: int, stream: int) -> None:
        plan = self._plan.handle
        with self._running:
            cufft.set_stream(plan, stream)
            if self.work.shape[0]:
                cufft.set_work_area(plan, work)
            self._execute(plan, source, target, *self._direction)

    def _checked(self, function: Any, *args: Any) -> Any:
        try:
            return self._context.run(function, *args)
        except cufft.cuFFTError as error:
            key = self._key
            text = f"cuFFT failed on {key.batch} x {key.shape} {key.dtype}: {error}"
            if error.status == cufft.Result.ALLOC_FAILED:
                raise CudaOutOfMemory(
                    f"{text}. Its tables lie outside the arena; give the arena less"
                ) from None
            raise CudaError(text) from None


def _destroy(plan: int) -> None:
    with contextlib.suppress(cufft.cuFFTError):  # the context has failed, and its user has been told
        cufft.destroy(plan)


class _CopyingPlan:
    """A transform whose last axis has length 1: a conversion, and a complex transform of the other axes."""

    def __init__(self, kernels: Kernels, key: PlanKey, others: CufftPlan | None) -> None:
        self._kernels = kernels
        self._key = key
        self._others = others
        self.work = others.work if others else WorkArea.of((0,), np.uint8)

    def run(self, source: Span, target: Span, work: Span, stream: Stream | None) -> None:
        key = self._key
        signal = (target if key.inverse else source).as_layout(key.signal)
        spectrum = (source if key.inverse else target).as_layout(key.spectrum)
        if not key.inverse:
            run_formula(self._kernels, identity, spectrum, [signal], stream)
        if self._others is not None:
            self._others.run(spectrum, spectrum, work, stream)
        if key.inverse:
            run_formula(self._kernels, identity, signal, [spectrum], stream)
