"""Device slabs and page-locked host memory."""

from __future__ import annotations

import mmap
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.cuda.context import Context, Resource, may_clean_up, run_raw
from arena.backends.cuda.driver import CudaError, cu, pointer_facts, when_idle
from arena.backends.host.memory import aligned_empty
from arena.layout import Layout

_HOST_MEMORY = int(cu.CUmemorytype.CU_MEMORYTYPE_HOST)
_LARGEST_REQUEST = 1 << 62


class DeviceSlab(Resource):
    def __init__(self, context: Context, nbytes: int) -> None:
        super().__init__(context, when_idle(cu.cuMemFree), cu.cuMemAlloc, min(nbytes, _LARGEST_REQUEST))
        self.address = int(self.handle)


def pinned(context: Context, layout: Layout) -> NDArray[Any]:
    """NumPy's own memory, locked. Unlike the driver's, it stays valid if the context dies first."""
    if not layout.nbytes:
        return np.empty(layout.shape, layout.dtype)
    nbytes = -(-layout.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = aligned_empty(Layout.of((nbytes,), np.uint8), mmap.PAGESIZE)
    address = pages.ctypes.data
    weakref.finalize(pages.base, _unlock, address).atexit = False
    try:
        context.call(cu.cuMemHostRegister, address, nbytes, cu.CU_MEMHOSTREGISTER_PORTABLE)
    except CudaError as error:
        raise MemoryError(
            f"cannot page-lock {nbytes} bytes for {layout}; pin less at a time ({error})"
        ) from None
    return np.ndarray(layout.shape, layout.dtype, pages)


def _unlock(address: int) -> None:
    if may_clean_up():
        (handle,) = pointer_facts(address, "CONTEXT")
        if handle:
            run_raw(handle, cu.cuMemHostUnregister, address)


def is_pinned(data: NDArray[Any]) -> bool:
    """Whether a contiguous array lies in one page-locked allocation."""
    kind, start, size = pointer_facts(data.ctypes.data, "MEMORY_TYPE", "RANGE_START_ADDR", "RANGE_SIZE")
    return kind == _HOST_MEMORY and start <= data.ctypes.data <= start + size - data.nbytes
