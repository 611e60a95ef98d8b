"""Making CuPy allocate from an arena."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from arena.arrays.arena import Arena
from arena.errors import ContextError
from arena.layout import Layout
from arena.runtime import creation

if TYPE_CHECKING:
    from arena.backends.cuda.backend import CudaBackend

__all__ = ["use"]


@contextlib.contextmanager
def use(arena: Arena) -> Iterator[None]:
    """Inside this block, this thread's CuPy arrays take their memory from `arena`.

    They keep it as long as they live, also past the block, a scope or `close()`.
    """
    if not isinstance(arena, Arena):
        raise TypeError(f"use() takes an Arena, not {type(arena).__name__}")
    if arena.backend != "cuda":
        raise ValueError("CuPy cannot use an arena on the host: make one with backend='cuda'")
    import cupy

    from arena.backends.cuda.registry import is_primary

    if not is_primary(cast("CudaBackend", arena._allocator.open_backend())):
        raise ContextError(
            "CuPy works in the primary context, and this arena is in another: make it with device="
        )
    with cupy.cuda.using_allocator(partial(_allocate, arena)):
        yield


def _allocate(arena: Arena, nbytes: int) -> Any:
    import cupy

    device = cast("CudaBackend", arena._allocator.open_backend()).context.device
    if cupy.cuda.get_device_id() != device:
        raise ContextError(f"CuPy is on device {cupy.cuda.get_device_id()}, and the arena on device {device}")
    array = creation.empty(
        arena._allocator, Layout.of((nbytes,), np.uint8), cupy.cuda.get_current_stream(), "CuPy"
    )
    memory = cupy.cuda.UnownedMemory(array.ptr, nbytes, (array, array._pin()), device)
    return cupy.cuda.MemoryPointer(memory, 0)
