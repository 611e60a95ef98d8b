"""`skcuda.fft`'s `Plan`, `fft` and `ifft`, on either back end.

Write ``import arena.compat.skcuda as cu_fft`` for ``import skcuda.fft as cu_fft``. It takes arena arrays,
plain `GPUArray`s and NumPy arrays. Unlike scikit-cuda, it checks their sizes and dtypes against the plan.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from arena.arrays.arena import Arena, allocator_for
from arena.backends.programs import own_mirrors
from arena.backends.protocol import PlanKey
from arena.fft.buffers import make_hermitian
from arena.layout import DType, Layout, Shape, ShapeLike, Span, checked_shape
from arena.runtime.call import Call, Data
from arena.runtime.output import check_writable

__all__ = ["Plan", "fft", "ifft"]

_PAIRS = ("fF", "Ff", "FF", "dD", "Dd", "DD")


class Plan:
    """`batch` transforms of `shape`, with cuFFT's advanced data layout if the embeddings are given.

    It holds no memory: each run borrows its work area from the arena. So `mode`, `auto_allocate` and
    `set_work_area` change nothing, and `worksize` is only what a run will borrow.
    """

    def __init__(
        self,
        shape: ShapeLike,
        in_dtype: DTypeLike,
        out_dtype: DTypeLike,
        batch: int = 1,
        stream: Any = None,
        mode: int = 0x01,
        inembed: Any = None,
        istride: int = 1,
        idist: int = 0,
        onembed: Any = None,
        ostride: int = 1,
        odist: int = 0,
        auto_allocate: bool = True,
        *,
        arena: Arena | None = None,
    ) -> None:
        self.shape = checked_shape(shape)
        self.in_dtype, self.out_dtype, self.batch = in_dtype, out_dtype, batch
        given, result = np.dtype(in_dtype), np.dtype(out_dtype)
        if batch <= 0:
            raise ValueError(f"batch size must be greater than 0, not {batch}")
        if given.char + result.char not in _PAIRS:
            raise ValueError(f"unsupported input/output type combination: {given} to {result}")
        if not 1 <= len(self.shape) <= 3 or 0 in self.shape:
            raise ValueError(f"invalid transform size {self.shape}: give one to three positive lengths")
        self._arena, self._stream = arena, stream
        self._key = PlanKey(
            self.shape, result if result.kind == "f" else given, int(batch), result.kind == "f"
        )
        packed = (
            (self._key.spectrum, self._key.signal)
            if self._key.inverse
            else (self._key.signal, self._key.spectrum)
        )
        self._packed = packed
        self._layouts = packed
        if inembed is not None and onembed is not None:  # cuFFT ignores all six unless it has both
            self._layouts = (
                _embedded(packed[0], inembed, istride, idist),
                _embedded(packed[1], onembed, ostride, odist),
            )

    @property
    def worksize(self) -> int:
        with Call(allocator_for(self._arena), None, "skcuda plan") as call:
            return call.plan(self._key).work.nbytes

    def set_work_area(self, work_area: Any) -> None:
        """Accepted for compatibility."""


def _embedded(packed: Layout, embed: Any, stride: int, distance: int) -> Layout:
    sides: Shape = checked_shape(embed)
    if len(sides) != len(packed.shape) - 1 or stride < 1 or distance < 0:
        raise ValueError(
            f"embedding {sides}, stride {stride} and distance {distance} do not fit {packed.shape[1:]}"
        )
    if any(room < side for room, side in zip(sides[1:], packed.shape[2:], strict=True)):
        raise ValueError(f"embedding {sides} is smaller than the data, {packed.shape[1:]}")
    inner = (int(stride) * step for step in Layout.of(sides, packed.dtype).strides)
    return packed._replace(strides=(int(distance) * packed.dtype.itemsize, *inner))


def fft(x_gpu: Any, y_gpu: Any, plan: Plan, scale: bool = False) -> None:
    """Transform `x_gpu` into `y_gpu`. `scale` divides by the size of `x_gpu` over the batch."""
    if plan._key.inverse:
        raise ValueError("cannot compute forward complex -> real transform")
    _run(x_gpu, y_gpu, plan, plan._key, scale)


def ifft(x_gpu: Any, y_gpu: Any, plan: Plan, scale: bool = False) -> None:
    """The unnormalised inverse, into `y_gpu`. `scale` divides by the size of `y_gpu` over the batch."""
    if plan._key.dtype.kind == "f" and not plan._key.inverse:
        raise ValueError("cannot compute inverse real -> complex transform")
    _run(x_gpu, y_gpu, plan, plan._key._replace(inverse=True), scale)


def _run(x: Any, y: Any, plan: Plan, key: PlanKey, scale: bool) -> None:
    check_writable(y, "y_gpu")
    real = key.dtype.kind == "f"
    with Call(allocator_for(plan._arena, x, y), plan._stream, "skcuda fft") as call:
        whole_x, whole_y = call.source(x), call.source(y)
        source = _as_planned(whole_x, plan._layouts[0], "input")
        target = _as_planned(whole_y, plan._layouts[1], "output")
        shared = isinstance(source, Span) and isinstance(target, Span) and source.overlaps(target)
        if shared and real:
            raise ValueError("can only compute in-place transform of complex data")
        transform = call.plan(key)
        destroys = real and key.inverse
        in_place = shared and source.coincides(target)  # type: ignore[union-attr, arg-type]
        mirrors = Layout.of(own_mirrors(Span(0, key.spectrum), key.shape[-1]).shape, key.spectrum.dtype)
        given, result, work, mirrored = call.scratch(
            _buffer(source, plan._packed[0], key.spectrum.dtype, usable=not destroys and shared == in_place),
            _buffer(target, plan._packed[1], key.spectrum.dtype, usable=True),
            transform.work,
            mirrors if destroys else None,
        )
        call.load(given, source)
        if destroys:
            make_hermitian(call, given, key.shape, mirrored)
        transform.run(given, result, work, call.stream)
        if scale:
            call.map(
                np.multiply,
                result,
                result,
                key.batch / math.prod((whole_y if key.inverse else whole_x).shape),
            )
        call.store(target, result)


def _buffer(data: Data, packed: Layout, complex_dtype: DType, *, usable: bool) -> Span | Layout:
    """`data` itself if a plan can run on it, else a request for a packed copy."""
    if usable and isinstance(data, Span) and data.contiguous and data.address % complex_dtype.itemsize == 0:
        return data
    return packed


def _as_planned(data: Data, planned: Layout, role: str) -> Data:
    """The memory of `data` as the plan reads it, whatever shape the array has."""
    layout = Layout(data.shape, data.dtype, data.strides)
    if layout.dtype != planned.dtype:
        raise TypeError(f"the plan's {role} is {planned.dtype}, not {layout.dtype}")
    if not layout.contiguous and not Span(0, layout).transpose().contiguous:
        raise ValueError(
            f"the {role} has strides {layout.strides}, and a plan reads plain memory: copy() it first"
        )
    if layout.nbytes < planned.footprint:
        needed = planned.footprint // planned.dtype.itemsize
        raise ValueError(
            f"the plan's {role} has {needed} elements, and an array of shape {layout.shape} is too small"
        )
    if isinstance(data, Span):
        return data.as_layout(planned)
    return np.lib.stride_tricks.as_strided(data, planned.shape, planned.strides)
