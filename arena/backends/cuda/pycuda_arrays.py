"""The parts of PyCUDA that arena arrays are made from."""

from pycuda.compyte.array import ArrayFlags
from pycuda.driver import PointerHolderBase
from pycuda.gpuarray import GPUArray, splay

__all__ = ["ArrayFlags", "GPUArray", "PointerHolderBase", "splay"]
