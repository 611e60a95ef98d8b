"""Views, whose arithmetic is remembered: a loop asks for the same few in every round."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from arena.layout import Layout, Span
from arena.runtime.buffer import Buffer

B = TypeVar("B", bound=Buffer)

_PLAIN = (int, type(None), type(...))


@functools.lru_cache(maxsize=4096, typed=True)
def _derived(
    layout: Layout, alignment: int, derive: Callable[..., Span], *arguments: Any
) -> tuple[Layout, int]:
    span = derive(Span(alignment, layout), *arguments)
    return span.layout, span.address - alignment


def view(array: B, derive: Callable[..., Span], *arguments: Any) -> B:
    """`derive(span, *arguments)` on the same lease. The arguments are hashable, and `derive` lasts."""
    if array._lease.ticket.ended:
        raise array._stale()
    layout, offset = _derived(array._layout, array._offset % 16, derive, *arguments)
    return array._over(array._allocator, array._lease, layout, array._offset + offset)


def _indexed(span: Span, *parts: Any) -> Span:
    rest = iter(parts)
    return span[tuple(slice(next(rest), next(rest), next(rest)) if part is slice else part for part in rest)]


def plain_view(array: B, index: Any) -> B | None:
    """`array[index]` if that is made of Python's integers, slices, None and an ellipsis."""
    parts: list[Any] = []
    for item in index if type(index) is tuple else (index,):
        if type(item) is slice:
            parts += slice, item.start, item.stop, item.step
        elif type(item) in _PLAIN:
            parts.append(item)
        else:
            return None
    try:
        return view(array, _indexed, *parts)
    except TypeError:  # a bound that cannot be hashed, such as a 0-d array
        return array._viewing(array._span()[index])


def reshaped(span: Span, shape: tuple[int, ...], order: str) -> Span:
    return span.reshape(shape) if order == "C" else span.transpose().reshape(shape[::-1]).transpose()


def complex_part(span: Span, imaginary: bool) -> Span:
    dtype = span.dtype.type().real.dtype
    return Span(span.address + imaginary * dtype.itemsize, Layout(span.shape, dtype, span.strides))
