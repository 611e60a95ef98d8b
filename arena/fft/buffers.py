"""Preparing the buffers of a transform: in place, resized or Hermitian."""

from __future__ import annotations

from typing import Any

import numpy as np

from arena.backends.programs import mirror_pairs, own_mirrors
from arena.backends.protocol import identity
from arena.layout import Layout, Shape, Span
from arena.runtime.buffer import Buffer
from arena.runtime.call import Call, Data


def inplace_span(call: Call | None, array: Any, name: str = "the input") -> Span:
    """An operand of `inplace=True`: a contiguous complex arena array, or whole rows of a padded one.

    A compiled function has no `call`.
    """
    if not isinstance(array, Buffer):
        raise TypeError(
            f"inplace=True needs arena arrays, and {name} is a {type(array).__name__}: see pool.asarray()"
        )
    span = array._span() if call is None else call.span(array)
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


def make_hermitian(call: Call, spectrum: Span, sides: Shape, scratch: Span) -> None:
    """Drop what NumPy's inverse real transform ignores, and cuFFT's does not.

    `sides` is the shape of one real signal, and `scratch` has the shape of `own_mirrors`.
    """
    columns = own_mirrors(spectrum, sides[-1])
    call.store(scratch, columns)
    for here, opposite in mirror_pairs(len(sides)):
        call.map(_hermitian_part, columns[here], scratch[here], scratch[opposite])
