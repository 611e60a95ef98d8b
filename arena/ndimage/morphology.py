"""Growing and shrinking the true parts of an array."""

from typing import Any

import numpy as np

import arena.numpy as xp
from arena.compiled.arguments import is_array
from arena.layout import DType
from arena.ndimage.arguments import filtered_axes, integer, refuse_complex
from arena.ndimage.footprints import Window, folded, window_of
from arena.ndimage.running import as_dtype, run
from arena.numpy.operands import as_array, as_arrays, layout_of

_BOOL = np.dtype(bool)


def _morphology(
    x: Any,
    dtype: DType,
    grows: bool,
    window: Window,
    structure: Any,
    iterations: int,
    mask: Any,
    border: bool,
) -> Any:
    x = as_dtype(x, _BOOL)
    if grows:
        window, structure = window.reversed(), None if structure is None else xp.flip(structure)
    for _ in range(iterations):
        changed = folded(x, window, structure, np.maximum if grows else np.minimum, "constant", border)
        x = changed if mask is None else xp.where(mask, changed, x)
    return x.astype(dtype)


def _cross(ndim: int) -> Any:
    """An element and the neighbours with which it shares a face."""
    return np.abs(np.indices((3,) * ndim) - 1).sum(0) <= 1


def _binary(
    grows: bool,
    input: Any,
    structure: Any,
    iterations: Any,
    mask: Any,
    output: Any,
    border_value: Any,
    origin: Any,
    axes: Any,
) -> Any:
    x, mask = (as_array(input), None) if mask is None else as_arrays(input, mask)
    dtype = layout_of(output).dtype if is_array(output) else _BOOL  # SciPy ignores a dtype here
    for each in (x, np.empty(0, dtype)):
        refuse_complex(each, "binary morphology")
    if (iterations := integer(iterations, "iterations")) < 1:
        raise NotImplementedError(
            "iterations below 1 would wait for the device after each step, to see whether anything changed: "
            "give a count, or call this in a loop until xp.array_equal() holds"
        )
    if mask is not None and mask.shape != x.shape:
        raise RuntimeError(f"mask has shape {mask.shape}, but the input has shape {x.shape}")
    axes = filtered_axes(axes, x.ndim)
    footprint = window_of(_cross(len(axes)) if structure is None else structure, origin, axes, x, "structure")
    border = bool(
        border_value if isinstance(border_value, np.bool_) else integer(border_value, "border_value")
    )
    return run(_morphology, output, x.shape, dtype, x, grows, *footprint, iterations, mask, border)


def binary_dilation(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> Any:
    """Put `structure` on each true element. Only where `mask` is true does anything change.

    >>> print(ndimage.binary_dilation([0, 0, 1, 0, 0]))
    [False  True  True  True False]
    """
    return _binary(True, input, structure, iterations, mask, output, border_value, origin, axes)


def binary_erosion(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> Any:
    """Where `structure` fits the true part. Only where `mask` is true does anything change.

    >>> print(ndimage.binary_erosion([1, 1, 1, 1, 0]))
    [False  True  True False False]
    """
    return _binary(False, input, structure, iterations, mask, output, border_value, origin, axes)
