"""The CUDA driver's API, with errors as exceptions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver as cu

from arena.errors import ArenaError

__all__ = ["CudaError", "check", "cu", "pointer_facts", "when_idle"]

OUT_OF_MEMORY = 2
NOT_READY = 600


class CudaError(ArenaError):
    """The driver, NVRTC or cuFFT reported a failure. Private."""


class CudaOutOfMemory(CudaError, MemoryError):
    pass


def check(returned: tuple[Any, ...]) -> Any:
    """The value that a driver call returned beside its status."""
    status = returned[0]
    if status:
        name, text = (describe(status)[1].decode() for describe in (cu.cuGetErrorName, cu.cuGetErrorString))
        if status == OUT_OF_MEMORY:
            raise CudaOutOfMemory(f"{name}: the driver needs memory outside the arena; give the arena less")
        raise CudaError(f"{name}: {text}. The cause may be an earlier kernel; compute-sanitizer finds it")
    return returned[-1]


def when_idle(destroy: Callable[[Any], object]) -> Callable[[Any], object]:
    """`destroy` behind a wait for the context: the driver does not promise that it waits for its users."""

    def wait_and_destroy(handle: Any) -> None:
        try:
            cu.cuCtxSynchronize()
        finally:  # Ctrl-C is likely during a long wait
            destroy(handle)

    return wait_and_destroy


def pointer_facts(address: int, *names: str) -> list[int]:
    """The driver's attributes of an address, which are 0 if it does not know it. Needs no context."""
    return [
        int(fact or 0) for fact in check(cu.cuPointerGetAttributes(len(names), _attributes(names), address))
    ]


@functools.cache
def _attributes(names: tuple[str, ...]) -> list[Any]:
    return [getattr(cu.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]
