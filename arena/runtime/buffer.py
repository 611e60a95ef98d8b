"""What every arena array is: a layout at an offset in a leased block."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from arena.errors import StaleArrayError
from arena.layout import DType, Layout, Shape, Span
from arena.memory.records import Lease, Pin
from arena.runtime.allocator import Allocator
from arena.runtime.recording import NO_ADDRESS, NO_VALUES, recorder, refusal

_DLPACK_HOST_DEVICES = (1, 3)  # ordinary and page-locked memory


class Buffer:
    __slots__ = ("_allocator", "_layout", "_lease", "_offset")
    _allocator: Allocator
    _layout: Layout
    _lease: Lease
    _offset: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("arena arrays come from an arena: use pool.array(shape, dtype)")

    @classmethod
    def _over(cls, allocator: Allocator, lease: Lease, layout: Layout, offset: int) -> Self:
        array = object.__new__(cls)
        array._allocator = allocator
        array._lease = lease
        array._layout = layout
        array._offset = offset
        return array

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def strides(self) -> Shape:
        return self._layout.strides

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def ptr(self) -> int:
        """The address of the first element. Nothing protects it once the lease has ended."""
        if recorder() is not None:
            raise refusal(NO_ADDRESS)
        return self._span().address

    def release(self) -> None:
        """End the lease of this array and all its views. Idempotent, and safe on any thread."""
        self._allocator.release(self._lease.ticket)

    def __repr__(self) -> str:
        state = ", released" if self._lease.ticket.over else ""
        return f"<arena array {self._layout} on {self._allocator.backend_name}{state}>"

    @property
    def _live_allocator(self) -> Allocator:
        """For a call on this array, which is stale rather than closed if it ended with its arena."""
        if self._lease.ticket.over:
            raise self._stale()
        return self._allocator

    def _span(self) -> Span:
        if self._lease.ticket.over:
            raise self._stale()
        return Span(self._lease.ticket.block.address + self._offset, self._layout)

    def _viewing(self, span: Span) -> Self:
        return self._over(
            self._allocator, self._lease, span.layout, span.address - self._lease.ticket.block.address
        )

    def _pin(self) -> Pin:
        if recorder() is not None:
            raise refusal(NO_VALUES)
        ticket = self._lease.ticket
        pin = None if ticket.over else self._allocator.pool.pin(ticket)
        if pin is None:
            raise self._stale()
        return pin

    def _stale(self) -> StaleArrayError:
        details = self._lease.ticket.details
        text = f"this {self._layout} array"
        if details is not None and details.taken_at:
            text += f", taken at {details.taken_at},"
        if details is not None and details.ended_at:
            text += f" was released at {details.ended_at}"
        elif self._allocator.closed:
            text += " ended when its arena was closed"
        else:
            text += " was released, itself or through a view, a scratch block or a scope"
        advice = "get() or copy() what must outlive it, or pass it to scope.keep()"
        if details is None or not details.taken_at:
            advice += "; debug=True shows where it was taken"
        return StaleArrayError(f"{text}: {advice}")


def on_device(*operands: Any) -> bool:
    """Whether any operand is an arena array or lies on a GPU, so that a result should be an arena array."""
    return any(map(_on_device, operands))


def _on_device(data: Any) -> bool:
    if isinstance(data, Buffer):
        return True
    if isinstance(data, np.ndarray):
        return False
    if hasattr(type(data), "__dlpack_device__"):
        return data.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES
    return hasattr(data, "__cuda_array_interface__")
