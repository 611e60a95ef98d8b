"""Arena arrays on the GPU: real `GPUArray`s, with PyCUDA's traps closed."""

from __future__ import annotations

import sys
from functools import partial
from types import FrameType
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import DTypeLike
from pycuda.driver import PointerHolderBase
from pycuda.gpuarray import GPUArray, splay

from arena.arrays.array import Array
from arena.backends.cuda import dlpack, streams
from arena.backends.cuda.backend import CudaBackend
from arena.layout import Layout, checked_dtype
from arena.memory.records import Pin
from arena.runtime import creation, stream_order
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call


def _declare_launch(array: Array, reader: FrameType) -> bool:
    """If `reader` is PyCUDA launching a kernel, order its stream with the array's other work."""
    if reader.f_globals.get("__name__") != "pycuda.driver":
        return False
    launcher = reader.f_back if reader.f_code.co_name == "_build_arg_buf" else reader
    if launcher is None or not launcher.f_code.co_name.startswith("function_"):
        return False
    stream = launcher.f_locals.get("stream")
    if stream is not None or array._lease.ticket.details is not None:
        array.used_on(stream)
    return True


class Pointer(PointerHolderBase):  # type: ignore[misc]
    """`gpudata`: an address that knows when its lease has ended."""

    def __init__(self, array: Array) -> None:
        super().__init__()
        # Another view, since holding `array` would make a cycle.
        self._array = Array._over(array._allocator, array._lease, array._layout, array._offset)

    def get_pointer(self) -> int:
        _declare_launch(self._array, sys._getframe(1))
        return self._array.ptr

    @property
    def gpudata(self) -> int:
        """What PyCUDA's launcher looks for in an argument whose type it does not know."""
        _declare_launch(self._array, sys._getframe(1))
        return self._array.ptr

    def free(self) -> None:
        self._array.release()

    @property
    def _address(self) -> int:
        return self._array._lease.ticket.block.address + self._array._offset

    def __eq__(self, other: Any) -> bool:
        if isinstance(other, Pointer):
            return self._address == other._address
        return self._address == other.__index__() if hasattr(other, "__index__") else NotImplemented

    def __hash__(self) -> int:
        return hash(self._address)

    def __repr__(self) -> str:
        return f"<gpudata {self._address:#x} of {self._array!r}>"


def _allocate(allocator: Allocator, spread: int, nbytes: int) -> Pointer:
    return Pointer(creation.empty(allocator, Layout.of((nbytes * spread,), np.uint8)))


def _in_c_order(beside: Array, operand: Any) -> Any:
    scattered = isinstance(operand, GPUArray) and not operand.flags.c_contiguous
    return creation.asarray(beside._allocator, operand) if scattered else operand


def _refuse_strides_to_pycuda(array: Array, reader: FrameType) -> None:
    """Many of PyCUDA's array functions read `gpudata` without a look at the strides."""
    module, function = reader.f_globals.get("__name__"), reader.f_code.co_name
    if module in ("pycuda.gpuarray", "pycuda.cumath") and function != "_memcpy_discontig":
        raise ValueError(
            f"PyCUDA's {function} would ignore the strides {array.strides} of {array!r}: copy() it"
        )


class ArenaGPUArray(Array, GPUArray):  # type: ignore[misc]
    base = None
    _pointer: Pointer | None = None
    _export: Pin | None = None

    # What PyCUDA reads

    @property
    def gpudata(self) -> Pointer:
        if self._lease.ticket.over:
            raise self._stale()
        if not self._layout.contiguous and not self.flags.f_contiguous:
            _refuse_strides_to_pycuda(self, sys._getframe(1))
        if self._pointer is None:
            self._pointer = Pointer(self)
        return self._pointer

    @property
    def allocator(self) -> Any:
        """For PyCUDA's own results. `empty_like` keeps a view's strides, but asks only for its bytes."""
        start, stop = self._layout.reach
        return partial(_allocate, self._allocator, max(-(-(stop - start) // max(self.nbytes, 1)), 1))

    @property
    def mem_size(self) -> int:
        return self.size

    @property
    def _grid(self) -> Any:
        return splay(self.size)[0]

    @property
    def _block(self) -> Any:
        return splay(self.size)[1]

    def _new_like_me(self, dtype: DTypeLike | None = None, order: str = "C") -> Any:
        # PyCUDA's kernels walk memory, so a result must lie in the order of its operand.
        kind = self.dtype if dtype is None else checked_dtype(dtype)
        if self.flags.f_contiguous and not self.flags.c_contiguous:
            return creation.empty(self._allocator, Layout.of(self.shape[::-1], kind)).T
        return creation.empty(self._allocator, Layout.of(self.shape, kind))

    # PyCUDA's own kernel, which walks memory whatever the strides

    def mul_add(
        self,
        selffac: Any,
        other: Any,
        otherfac: Any,
        add_timer: Any = None,
        stream: Any = None,
        out: Any = None,
    ) -> Any:
        if out is not None and not out.flags.c_contiguous:
            raise ValueError(f"mul_add needs out= in C order, not with strides {out.strides}")
        first, second = _in_c_order(self, self), _in_c_order(self, other)
        return GPUArray.mul_add(first, selffac, second, otherfac, add_timer, stream, out)

    # Exports

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        self._span()
        raise TypeError(
            f"{self!r} is in GPU memory, which NumPy cannot read: get() or xp.asnumpy() copies it out"
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not _declare_launch(self, sys._getframe(1)):
            pin = self._export or self._pin()
            with Call(self._live_allocator, None, "export") as call:
                call.span(self)
                call.backend.synchronize(None)
            stream_order.add_consumer(pin)
            self._export = pin  # the interface has no end signal, but its readers keep this object
        address = self.ptr
        return {
            "version": 3,
            "data": (address if self.size else 0, False),
            "shape": self.shape,
            "strides": None if self._layout.contiguous else self.strides,
            "typestr": self.dtype.str,
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        self._span()
        return dlpack.CUDA, cast(CudaBackend, self._allocator.open_backend()).context.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != device:
            raise BufferError(
                f"{self!r} is on DLPack device {device}, not {dl_device}: get() copies it to the host"
            )
        if stream is not None and not isinstance(stream, int):
            raise TypeError(f"DLPack's stream is an integer handle, not {stream!r}")
        array = self.copy() if copy else self
        pin = array._pin()
        backend = cast(CudaBackend, self._allocator.open_backend())
        if stream != -1:  # which asks for no order
            token = streams.from_handle(backend.context, stream or 0)
            # A bare handle may die at any time, so it is not declared, and takes over no fence.
            stream_order.order_behind(backend, pin.details, token)
            backend.follow_default(token)
        if stream is not None and stream not in streams.DEFAULT_HANDLES:
            stream_order.add_consumer(pin)
        return dlpack.export(array._span(), pin, device[1], max_version, copied=bool(copy))
