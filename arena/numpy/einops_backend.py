"""Lets plain `einops.rearrange` and its kin take arena arrays, where einops is installed.

einops finds its back ends among the subclasses of a base class, so defining one is all that it takes.
"""

import importlib
from typing import Any

from arena.arrays.array import Array
from arena.numpy import joining, manipulation

try:
    _Base: Any = importlib.import_module("einops._backends").AbstractBackend
except (ImportError, AttributeError):  # the module is private, so another version may lack it
    _Base = object


class EinopsBackend(_Base):  # type: ignore[misc]
    framework_name = "arena"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, Array)

    def is_float_type(self, x: Any) -> bool:
        return bool(x.dtype.kind == "f")

    def to_numpy(self, x: Any) -> Any:
        return x.get()

    def add_axis(self, x: Any, new_position: int) -> Any:
        return manipulation.expand_dims(x, new_position)

    def tile(self, x: Any, repeats: Any) -> Any:
        return manipulation.tile(x, repeats)

    def concat(self, tensors: Any, axis: int) -> Any:
        return joining.concatenate(tensors, axis)

    def stack_on_zeroth_dimension(self, tensors: Any) -> Any:
        return joining.stack(tensors)
