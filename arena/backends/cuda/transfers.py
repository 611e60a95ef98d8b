"""Copies between NumPy and the device.

Ordinary memory goes through page-locked slots, which several threads fill or empty while others are in
flight. A contiguous piece moves by DMA. For any other, a kernel reads or writes the slot itself.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.cuda.context import Context, Resource
from arena.backends.cuda.driver import cu
from arena.backends.cuda.elementwise import map_elements
from arena.backends.cuda.kernels import Kernels
from arena.backends.cuda.memory import is_pinned
from arena.backends.cuda.streams import Event, Stream, raw
from arena.backends.host.elementwise import convert
from arena.backends.protocol import identity
from arena.backends.workers import run_all, thread_count
from arena.layout import DType, Layout, Span, as_ndarray, pieces, stored_dtype

SLOTS = 32
SLOT_BYTES = 2 << 20
SMALLEST_PIECE = 512 << 10
COPY_THREADS = 12
# Up to here the driver's own staging is quicker, and takes no lock of ours.
SMALL = 64 << 10


class _Slot:
    def __init__(self, context: Context, address: int) -> None:
        self.address = address
        self.lock = threading.Lock()
        self.last_use = Event(context)


class Transfers:
    def __init__(self, context: Context, kernels: Kernels) -> None:
        self._context = context
        self._kernels = kernels
        self._slots: list[_Slot] = []
        self._turn = itertools.count()
        self._allocating = threading.Lock()

    def upload(self, target: Span, data: NDArray[Any], stream: Stream | None, wait: bool) -> None:
        nbytes = target.nbytes
        if not nbytes:
            return
        if target.contiguous and nbytes <= SMALL:
            copy = np.empty(target.shape, target.dtype)  # also of pinned data, which would be read later
            convert(copy, data)
            self._context.call(cu.cuMemcpyHtoDAsync, target.address, copy.ctypes.data, nbytes, raw(stream))
        elif not _directly_copyable(target, data):
            self._in_pieces(self._upload_piece, target, data, stream)
        elif wait:
            self._copy_and_wait(cu.cuMemcpyHtoDAsync, target.address, data.ctypes.data, nbytes, stream)
        else:
            self._context.call(cu.cuMemcpyHtoDAsync, target.address, data.ctypes.data, nbytes, raw(stream))

    def download(self, target: NDArray[Any], source: Span, stream: Stream | None) -> None:
        nbytes = source.nbytes
        if not nbytes:
            return
        if source.contiguous and nbytes <= SMALL:
            copy = target if _alike(source, target) else np.empty(source.shape, source.dtype)
            self._copy_and_wait(cu.cuMemcpyDtoHAsync, copy.ctypes.data, source.address, nbytes, stream)
            if copy is not target:
                convert(target, copy)
        elif _directly_copyable(source, target):
            self._copy_and_wait(cu.cuMemcpyDtoHAsync, target.ctypes.data, source.address, nbytes, stream)
        else:
            self._in_pieces(self._download_piece, source, target, stream)

    def _copy_and_wait(self, copy: Any, target: int, source: int, nbytes: int, stream: Stream | None) -> None:
        try:
            self._context.call(copy, target, source, nbytes, raw(stream))
        finally:
            self._context.call(cu.cuStreamSynchronize, raw(stream))

    def _in_pieces(
        self, move: Callable[..., None], device: Span, host: NDArray[Any], stream: Stream | None
    ) -> None:
        wire = _narrower(device.dtype, stored_dtype(host.dtype))
        share = device.size * wire.itemsize // min(COPY_THREADS, thread_count())
        most = min(max(share, SMALLEST_PIECE), SLOT_BYTES) // wire.itemsize

        def move_piece(index: Any) -> None:
            piece, slot = device[index], self._next_slot()
            with slot.lock:
                slot.last_use.wait()
                move(
                    piece,
                    host[index],
                    Span(slot.address, Layout.of(piece.shape, wire)),
                    slot.last_use,
                    stream,
                )

        run_all(
            [partial(self._context.run, move_piece, index) for index in pieces(device.shape, most)],
            COPY_THREADS,
        )

    def _upload_piece(
        self, piece: Span, data: NDArray[Any], staged: Span, use: Event, stream: Stream | None
    ) -> None:
        convert(as_ndarray(staged), data)
        self._queue(cu.cuMemcpyHtoDAsync, piece, staged, use, stream)

    def _download_piece(
        self, piece: Span, data: NDArray[Any], staged: Span, use: Event, stream: Stream | None
    ) -> None:
        self._queue(cu.cuMemcpyDtoHAsync, staged, piece, use, stream)
        use.wait()
        convert(data, as_ndarray(staged))

    def _queue(self, copy: Any, target: Span, source: Span, use: Event, stream: Stream | None) -> None:
        try:
            if target.dtype == source.dtype and target.layout.addresses_like(source.layout):
                self._context.call(copy, target.address, source.address, target.nbytes, raw(stream))
            else:
                map_elements(self._kernels, identity, target, [source], stream)
        finally:
            use.record(stream)

    def _next_slot(self) -> _Slot:
        slots = self._slots or self._allocate()
        for _ in slots:  # one that waits on a stalled stream must not hold up the other streams
            slot = slots[next(self._turn) % SLOTS]
            if not slot.lock.locked() and slot.last_use.done():
                return slot
        return slots[next(self._turn) % SLOTS]

    def _allocate(self) -> list[_Slot]:
        with self._allocating:
            if not self._slots:
                start = int(
                    self._context.call(cu.cuMemHostAlloc, SLOTS * SLOT_BYTES, cu.CU_MEMHOSTALLOC_DEVICEMAP)
                )
                self._memory = Resource(self._context, start, _free_when_idle)
                self._slots = [_Slot(self._context, start + place * SLOT_BYTES) for place in range(SLOTS)]
        return self._slots


def _free_when_idle(address: int) -> None:
    cu.cuCtxSynchronize()
    cu.cuMemFreeHost(address)


def _narrower(device: DType, host: DType) -> DType:
    """The dtype that crosses the bus. It is one of the two ends', so there is only one conversion."""
    return host if host.itemsize < device.itemsize else device


def _alike(device: Span, host: NDArray[Any]) -> bool:
    return host.dtype == device.dtype and host.flags.c_contiguous


def _directly_copyable(device: Span, host: NDArray[Any]) -> bool:
    return _alike(device, host) and device.contiguous and is_pinned(host)
