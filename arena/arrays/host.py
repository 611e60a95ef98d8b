"""Arena arrays on the host."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arena.arrays.array import Array, run_in_numpy
from arena.layout import as_ndarray
from arena.runtime.recording import recorder

_DLPACK_CPU = (1, 0)
# NumPy's functions of these names give NumPy's results, although they would find a method.
_ON_VIEWS = frozenset(
    [
        "all",
        "any",
        "argmax",
        "argmin",
        "argsort",
        "around",
        "clip",
        "cumprod",
        "cumsum",
        "mean",
        "nonzero",
        "prod",
        "repeat",
        "round",
        "searchsorted",
        "std",
        "swapaxes",
        "take",
        "var",
    ]
)


def _exposed(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_exposed, value))
    return np.asarray(value) if isinstance(value, Array) else value


class HostArray(Array):
    """A wrapper, because an ndarray cannot be revoked. `np.asarray` exports a view."""

    __slots__ = ("__weakref__",)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(as_ndarray(self._span(), owner=self._pin()), dtype=dtype, copy=copy)

    def _other_ufunc(self, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
        if recorder() is not None:
            return super()._other_ufunc(ufunc, method, inputs, options)
        outputs = options.get("out", ())
        result = getattr(ufunc, method)(
            *_exposed(inputs), **{name: _exposed(each) for name, each in options.items()}
        )
        return outputs[0] if len(outputs) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        """NumPy's own work. Most of its functions that would call a method get a NumPy view instead."""
        if recorder() is not None:
            return super().__array_function__(function, types, args, options)
        if function.__name__ in _ON_VIEWS:
            args, options = _exposed(args), {name: _exposed(each) for name, each in options.items()}
        return run_in_numpy(function, args, options)

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU
