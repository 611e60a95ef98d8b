"""Which context an arena binds to, and the one back end of each context."""

from __future__ import annotations

import operator
import sys
import threading
import weakref
from typing import Any

import pycuda.driver

from arena.backends import probe
from arena.backends.cuda.backend import CudaBackend
from arena.backends.cuda.context import Context, refuse_if_forked, run_raw
from arena.backends.cuda.driver import CudaError, check, cu
from arena.errors import BackendUnavailable

_lock = threading.RLock()
# Equal contexts hash differently, so the key is the driver's handle.
_by_handle: weakref.WeakValueDictionary[int, CudaBackend] = weakref.WeakValueDictionary()
# Kept for good: starting a context, or loading its kernels again, takes far longer than a request.
_primaries: dict[int, CudaBackend] = {}
_lasting: list[CudaBackend] = []


def backend_for(device: Any, context: Any) -> CudaBackend:
    refuse_if_forked()
    if context is None and device is not None:
        return _primary(_ordinal(device))
    context = context if context is not None else pycuda.driver.Context.get_current() or _autoinit_context()
    if context is None:
        return _primary(0)
    if not isinstance(context, pycuda.driver.Context):
        raise TypeError(f"context= takes a pycuda.driver.Context, not {type(context).__name__}")
    backend = _known(context) or _adopt(context)
    if device is not None and _ordinal(device) != backend.context.device:
        raise ValueError(f"the context is on device {backend.context.device}, not {device!r}: give only one")
    return backend


def _autoinit_context() -> Any:
    return getattr(sys.modules.get("pycuda.autoinit"), "context", None)


def _ordinal(device: Any) -> int:
    count = pycuda.driver.Device.count()
    if isinstance(device, pycuda.driver.Device):
        return next(ordinal for ordinal in range(count) if pycuda.driver.Device(ordinal) == device)
    if isinstance(device, bool) or not hasattr(device, "__index__"):
        raise TypeError(f"device= takes a number or a pycuda.driver.Device, not {device!r}")
    if not 0 <= device < count:
        raise ValueError(f"there is no device {device}: this machine has devices 0 to {count - 1}")
    return operator.index(device)


def _refuse_if_unusable(ordinal: int) -> None:
    if problem := probe.card_problem(ordinal):
        raise probe.UnusableCard(problem)


def _known(context: Any) -> CudaBackend | None:
    backend = _by_handle.get(context.handle)
    return backend if backend is not None and backend.context.alive else None


def _primary(ordinal: int) -> CudaBackend:
    if ordinal not in _primaries:
        _refuse_if_unusable(ordinal)
        with _lock:
            if ordinal not in _primaries:
                try:
                    # A second hold, never let go, so that no exit has to tear the context down.
                    check(cu.cuDevicePrimaryCtxRetain(ordinal))
                except CudaError as error:
                    raise BackendUnavailable(f"device {ordinal} gives no context: {error}") from None
                owner = pycuda.driver.Device(ordinal).retain_primary_context()
                _primaries[ordinal] = _by_handle[owner.handle] = CudaBackend(Context(owner, lasting=True))
    return _primaries[ordinal]


def _adopt(context: Any) -> CudaBackend:
    ordinal = int(check(run_raw(context.handle, cu.cuCtxGetDevice)))
    _refuse_if_unusable(ordinal)
    primary_is_active = check(cu.cuDevicePrimaryCtxGetState(ordinal))
    if primary_is_active and _primary_handle(ordinal) == context.handle:
        return _primary(ordinal)
    with _lock:
        backend = _known(context)
        if backend is None:
            lasting = getattr(_autoinit_context(), "handle", None) == context.handle
            backend = _by_handle[context.handle] = CudaBackend(Context(context, lasting=lasting))
            if lasting:
                _lasting.append(backend)
        return backend


def _primary_handle(ordinal: int) -> int:
    handle = int(check(cu.cuDevicePrimaryCtxRetain(ordinal)))
    check(cu.cuDevicePrimaryCtxRelease(ordinal))
    return handle


def is_primary(backend: CudaBackend) -> bool:
    return backend is _primaries.get(backend.context.device)
