"""Arena arrays on the host."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arena.arrays.array import Array
from arena.layout import as_ndarray

_DLPACK_CPU = (1, 0)


class HostArray(Array):
    """A wrapper, because an ndarray cannot be revoked. `np.asarray` exports a view."""

    __slots__ = ("__weakref__",)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(as_ndarray(self._span(), owner=self._pin()), dtype=dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU
