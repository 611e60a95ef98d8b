"""Shifting an array by way of its spectrum."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import arena.numpy as xp
from arena.layout import DType
from arena.ndimage.arguments import integer, numbers
from arena.ndimage.boundaries import counting
from arena.ndimage.running import DOUBLE, as_dtype, output_dtype, run, scalar, working_dtype
from arena.numpy.operands import as_array


def _fourier_shift(x: Any, dtype: DType, shifts: Sequence[Any], n: int, real_axis: int) -> Any:
    work = np.result_type(working_dtype(x.dtype, dtype), np.complex64)
    for axis, (side, distance) in enumerate(zip(x.shape, shifts, strict=True)):
        cycles, length = counting(x, x.shape, axis), n
        if axis != real_axis or n < 0:
            cycles, length = xp.where(2 * cycles < side, cycles, cycles - side), side
        # In double precision, since a long shift turns the phase many times.
        angles = cycles * (scalar(distance, DOUBLE, x) * (-2 * math.pi / length))
        x = as_dtype(x, work) * xp.exp(1j * angles).astype(work)
    return as_dtype(x, dtype)


def fourier_shift(input: Any, shift: Any, n: int = -1, axis: int = -1, output: Any = None) -> Any:
    """The spectrum of the shifted array. For that of a real FFT, `n` is the array's length along `axis`.

    >>> spectrum = ndimage.fourier_shift(xp.fft.rfft(xp.asarray([1.0, 2.0, 3.0, 4.0])), 1, n=4)
    >>> print(xp.fft.irfft(spectrum).round())
    [4. 1. 2. 3.]
    """
    x = as_array(input)
    if output is None:
        dtype = x.dtype if x.dtype.kind == "c" else np.dtype(np.complex128)
    elif (dtype := output_dtype(output, DOUBLE)).kind != "c":
        raise RuntimeError(f"output has dtype {dtype}, but the result is complex")
    if not (n := integer(n, "n")):
        raise ValueError("n is the length of the real array, or negative for a complex one, not 0")
    options = numbers(shift, "shift", x), n, normalize_axis_index(integer(axis, "axis"), x.ndim)
    return run(_fourier_shift, output, x.shape, dtype, x, *options)
