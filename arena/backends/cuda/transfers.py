"""Copies between NumPy and the device.

Ordinary memory goes through page-locked slots: several threads fill one while the last is in flight. Only
the caller talks to the driver, since each driver call hands the GIL over, which costs more than the copy
saves. A contiguous piece moves by DMA. For any other, a kernel reads or writes the slot itself.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.cuda.context import Context
from arena.backends.cuda.driver import check, cu
from arena.backends.cuda.launch import Kernels
from arena.backends.cuda.memory import is_pinned
from arena.backends.cuda.programs import run_formula
from arena.backends.cuda.staging import Slots
from arena.backends.cuda.streams import Event, Stream, raw
from arena.backends.host.elementwise import convert, copy
from arena.backends.protocol import identity
from arena.interrupts import finishing
from arena.layout import DType, Layout, Span, as_ndarray, pieces, stored_dtype

# Up to here the driver's own staging is quicker, and takes no lock of ours.
SMALL_UPLOAD, SMALL_DOWNLOAD = 64 << 10, 512 << 10
NARROW_SLOTS = (16, 1 << 20)  # how many, and their bytes
WIDE_SLOTS = (3, 32 << 20)


class Transfers:
    def __init__(self, context: Context, kernels: Kernels) -> None:
        self._context = context
        self._kernels = kernels
        self._narrow = Slots(context, *NARROW_SLOTS)
        self._wide = Slots(context, *WIDE_SLOTS)

    def upload(self, target: Span, data: NDArray[Any], stream: Stream | None, wait: bool) -> None:
        nbytes = target.nbytes
        if not nbytes:
            return
        if target.contiguous and nbytes <= SMALL_UPLOAD:
            plain = np.empty(target.shape, target.dtype)  # also of pinned data, which would be read later
            convert(plain, data)
            self._context.call(cu.cuMemcpyHtoDAsync, target.address, plain.ctypes.data, nbytes, raw(stream))
        elif not _directly_copyable(target, data):
            self._in_pieces(self._upload_piece, target, data, stream)
        elif wait:
            self._context.run(
                _copy_and_wait, cu.cuMemcpyHtoDAsync, target.address, data.ctypes.data, nbytes, stream
            )
        else:
            self._context.call(cu.cuMemcpyHtoDAsync, target.address, data.ctypes.data, nbytes, raw(stream))

    def download(self, target: NDArray[Any], source: Span, stream: Stream | None) -> None:
        nbytes = source.nbytes
        if not nbytes:
            return
        if source.contiguous and nbytes <= SMALL_DOWNLOAD:
            plain = target if _alike(source, target) else np.empty(source.shape, source.dtype)
            address = plain.ctypes.data  # the bindings would take a 0-d integer array for an address
            if stream is None:
                self._context.call(cu.cuMemcpyDtoH, address, source.address, nbytes)
            else:
                self._context.run(
                    _copy_and_wait, cu.cuMemcpyDtoHAsync, address, source.address, nbytes, stream
                )
            if plain is not target:
                convert(target, plain)
        elif _directly_copyable(source, target):
            self._context.run(
                _copy_and_wait, cu.cuMemcpyDtoHAsync, target.ctypes.data, source.address, nbytes, stream
            )
        else:
            self._in_pieces(self._download_piece, source, target, stream)

    def _in_pieces(
        self, move: Callable[..., None], device: Span, host: NDArray[Any], stream: Stream | None
    ) -> None:
        wire = _narrower(device.dtype, stored_dtype(host.dtype))
        slots = self._narrow if device.size * wire.itemsize <= self._narrow.size else self._wide
        for index in pieces(device.shape, slots.size // wire.itemsize):
            piece, slot = device[index], slots.next()
            with slot.lock:
                slot.last_use.wait()
                staged = Span(slot.address, Layout.of(piece.shape, wire))
                self._context.run(move, piece, host[index], staged, slot.last_use, stream)

    def _upload_piece(
        self, piece: Span, data: NDArray[Any], staged: Span, use: Event, stream: Stream | None
    ) -> None:
        copy(as_ndarray(staged), data)
        self._queue(cu.cuMemcpyHtoDAsync, piece, staged, use, stream)

    def _download_piece(
        self, piece: Span, data: NDArray[Any], staged: Span, use: Event, stream: Stream | None
    ) -> None:
        self._queue(cu.cuMemcpyDtoHAsync, staged, piece, use, stream)
        use.wait()
        copy(data, as_ndarray(staged))

    def _queue(self, memcpy: Any, target: Span, source: Span, use: Event, stream: Stream | None) -> None:
        done = partial(use.record, stream)
        if target.dtype == source.dtype and target.layout.addresses_like(source.layout):
            finishing(
                done, self._context.call, memcpy, target.address, source.address, target.nbytes, raw(stream)
            )
        else:
            finishing(done, run_formula, self._kernels, identity, target, [source], stream)


def _copy_and_wait(memcpy: Any, target: Any, source: int, nbytes: int, stream: Stream | None) -> None:
    queue = raw(stream)
    check(finishing(lambda: check(cu.cuStreamSynchronize(queue)), memcpy, target, source, nbytes, queue))


def _narrower(device: DType, host: DType) -> DType:
    """The dtype that crosses the bus. It is one of the two ends', so there is only one conversion."""
    return host if host.itemsize < device.itemsize else device


def _alike(device: Span, host: NDArray[Any]) -> bool:
    return host.dtype == device.dtype and host.flags.c_contiguous


def _directly_copyable(device: Span, host: NDArray[Any]) -> bool:
    return _alike(device, host) and device.contiguous and is_pinned(host)
