"""DLPack capsules for device memory, both ways."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from arena.layout import Layout, Shape, Span, as_ndarray, checked_dtype

CUDA = 2
_IS_COPIED = 2  # a bit of the flags

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
# A versioned capsule has a version, a context, a deleter and flags before its tensor.
_TENSOR_AT = {b"dltensor": 0, b"dltensor_versioned": 32}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _tensor(capsule: object) -> _Tensor:
    name = _capsule_name(capsule)
    return _Tensor.from_address(_capsule_pointer(capsule, name) + _TENSOR_AT[name])


def export(
    span: Span, owner: object, device: int, max_version: tuple[int, int] | None, *, copied: bool
) -> object:
    """A capsule that keeps `owner` alive as long as its consumer.

    NumPy makes it, for an array that is never read, because its deleter is C and safe on any thread.
    """
    capsule = as_ndarray(span, owner).__dlpack__(max_version=max_version)
    tensor = _tensor(capsule)
    tensor.device_type, tensor.device_id = CUDA, device
    if copied and _capsule_name(capsule) == b"dltensor_versioned":
        ctypes.c_uint64.from_address(ctypes.addressof(tensor) - 8).value |= _IS_COPIED
    return capsule


def span_in(capsule: Any) -> Span:
    """The memory that a capsule describes. It is valid while the capsule, left unconsumed, lives."""
    tensor = _tensor(capsule)
    ndim, steps = tensor.ndim, tensor.strides
    shape = tuple(tensor.shape[:ndim]) if ndim else ()
    layout = _layout(tensor.code, tensor.bits, tensor.lanes, shape, tuple(steps[:ndim]) if steps else ())
    return Span((tensor.data or 0) + tensor.byte_offset, layout)


@functools.lru_cache(maxsize=256)
def _layout(code: int, bits: int, lanes: int, shape: Shape, steps: Shape) -> Layout:
    if code not in _KINDS or lanes != 1 or (_KINDS[code], bits) == ("c", 32):
        raise TypeError(f"DLPack type {code} of {bits} bits is not supported: convert it to float32")
    layout = Layout.of(shape, checked_dtype(np.dtype(f"{_KINDS[code]}{bits // 8}")))
    # CuPy divides a negative stride as an unsigned number, which wrapping around undoes.
    strides = tuple(ctypes.c_int64(step * layout.dtype.itemsize).value for step in steps)
    return layout._replace(strides=strides) if steps else layout
