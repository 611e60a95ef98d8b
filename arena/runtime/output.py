"""Where a call's results go."""

from __future__ import annotations

from typing import Any

import numpy as np

from arena.layout import Layout, Span
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.call import Call, Data, NewArray, Request


class Output:
    """A call's result. Put either `buffer` or `request` in the call's scratch request.

    `buffer` gives a span of the result's layout that overlaps no source: compute into it, then `finish` it.
    `request` takes only what `target` needs, for a result that is written from other scratch.
    The result is `out`, else a new arena or NumPy array. Name the call's sources first.
    """

    def __init__(self, call: Call, out: Any, layout: Layout, on_device: bool) -> None:
        self._call, self.layout = call, layout
        self.request = NewArray(layout) if out is None and on_device else None
        self.buffer: Request = self.request or layout
        if self.request is not None:
            return
        self._out = np.empty(layout.shape, layout.dtype) if out is None else out
        self._target = target = _writable(call, self._out, layout)
        if (
            isinstance(target, Span)
            and target.dtype == layout.dtype
            and target.layout.addresses_like(layout)
            and not layout.tail
            and not self.overlaps_a_source
        ):
            self.buffer = target

    @property
    def overlaps_a_source(self) -> bool:
        if self.request is not None or not isinstance(self._target, Span):
            return False
        return any(map(self._target.overlaps, self._call.sources))

    @property
    def target(self) -> Data:
        """The result's own memory, for `Call.store`."""
        if self.request is None:
            return self._target
        array = self.request.array
        return Span(array._lease.ticket.block.address + array._offset, array._layout)

    def finish(self, source: Span | None = None) -> Any:
        """Store `source`, unless the result is in place already, and give what the call returns."""
        if source is not None:
            self._call.store(self.target, source)
        return self._out if self.request is None else self.request.array


def check_writable(array: Any, name: str) -> None:
    if isinstance(array, np.ndarray):
        read_only = not array.flags.writeable
    elif on_device(array):
        interface = None if isinstance(array, Buffer) else getattr(array, "__cuda_array_interface__", None)
        read_only = interface is not None and interface["data"][1]
    else:
        raise TypeError(f"{name} takes a NumPy array or a device array, not {type(array).__name__}")
    if read_only:
        raise ValueError(f"{name} is read-only; pass a writable array")


def _writable(call: Call, out: Any, layout: Layout) -> Data:
    check_writable(out, "out=")
    target = call.borrow(out)
    if target.shape != layout.shape:
        raise ValueError(f"out= has shape {target.shape}, but the result has shape {layout.shape}")
    if not np.can_cast(layout.dtype, target.dtype, "same_kind"):
        raise TypeError(f"out= has dtype {target.dtype}, which cannot hold a {layout.dtype} result")
    if Layout(target.shape, target.dtype, target.strides).repeats:
        raise ValueError(
            f"out= is broadcast (strides {target.strides}); pass an array with elements of its own"
        )
    return target
