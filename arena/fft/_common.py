"""What transforms and the pipelines on them share."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from arena.backends.protocol import identity
from arena.core.call import Call, Data
from arena.core.leased import Leased
from arena.layout import DType, Layout, Shape, Span


def working_dtype(*dtypes: DType) -> DType:
    """The float or complex dtype in which data of these dtypes are computed."""
    return np.result_type(*(np.result_type(dtype, np.float32) for dtype in dtypes))


@functools.lru_cache(maxsize=1024)
def fast_length(length: int, *, even: bool = False) -> int:
    """The least length, no shorter than `length`, with no prime factor above 7."""
    if even:
        return 2 * fast_length(-(-length // 2))
    odd_parts = [1]
    for prime in (3, 5, 7):
        powers = [prime**exponent for exponent in range(max(length, 1).bit_length())]
        odd_parts = [odd * power for odd in odd_parts for power in powers if odd * power < 2 * max(length, 1)]
    return min(odd << max(-(-length // odd) - 1, 0).bit_length() for odd in odd_parts)


def inplace_span(call: Call, array: Any, name: str = "the input") -> Span:
    """An operand of `inplace=True`: a contiguous complex arena array, or whole rows of a padded one."""
    if not isinstance(array, Leased):
        raise TypeError(
            f"inplace=True needs arena arrays, and {name} is a {type(array).__name__}: see pool.asarray()"
        )
    span = call.span(array)
    if span.dtype.kind == "c":
        if not span.contiguous:
            raise ValueError(
                f"inplace=True needs C order, and {name} has strides {span.strides}: copy() it first"
            )
    elif not span.layout.tail or not span.layout.addresses_like(Layout.padded(span.shape, span.dtype)):
        raise ValueError(
            f"inplace=True needs a complex array or one from pool.padded(), and {name} is "
            f"{span.layout} with strides {span.strides}"
        )
    return span


def load_resized(call: Call, target: Span, source: Data) -> None:
    """Load `source`, cropped or followed by zeros to the shape of `target`."""
    common = tuple(slice(min(sides)) for sides in zip(target.shape, source.shape, strict=True))
    if target[common].shape != target.shape:
        call.map(identity, target, False)
    call.load(target[common], source[common])


def _hermitian_part(value: Any, opposite: Any) -> Any:
    return (value + np.conjugate(opposite)) * 0.5


def own_mirrors(spectrum: Span, length: int) -> Span:
    """The columns of a half spectrum that hold their own negative frequencies: the first, and Nyquist's."""
    return spectrum[..., :: length // 2] if length % 2 == 0 else spectrum[..., :1]


def make_hermitian(call: Call, spectrum: Span, sides: Shape, scratch: Span) -> None:
    """Drop what NumPy's inverse real transform ignores, and cuFFT's does not.

    `sides` is the shape of one real signal, and `scratch` has the shape of `own_mirrors`.
    """
    columns = own_mirrors(spectrum, sides[-1])
    call.store(scratch, columns)
    zero, others = (slice(1), slice(1)), (slice(1, None), slice(None, 0, -1))
    for pairs in itertools.product((zero, others), repeat=len(sides) - 1):
        here, opposite = ((..., *(pair[side] for pair in pairs), slice(None)) for side in (0, 1))
        call.map(_hermitian_part, columns[here], scratch[here], scratch[opposite])
