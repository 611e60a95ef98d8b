"""Formulas over host memory, in strips, so that temporaries stay in the cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.protocol import Formula, identity
from arena.backends.workers import run_all, thread_count
from arena.layout import Shape, pieces

STRIP = 1 << 15
# Below this many elements for each thread, waking it costs more than it saves.
THREAD_SHARE = 1 << 18
COPY_SHARE_BYTES = 1 << 20
# About what one thread copies while the next is woken, as measured in virtual machines.
COPY_HEAD_START = 224 << 10
# A strip's temporaries may take this many bytes for each thread that there is, or for FEW_THREADS.
STRIP_BYTES, FEW_THREADS = 1 << 20, 4


def strip_length(size: int, live_bytes: int, least: int = STRIP) -> int:
    """For work on `size` elements whose temporaries take `live_bytes` for each.

    Every NumPy call hands the GIL over, so the more threads there are, the longer their strips must be.
    """
    threads = thread_count()
    return max(min(size // threads, STRIP_BYTES * max(threads, FEW_THREADS) // max(live_bytes, 1)), least)


def in_parallel(shape: Shape, most: int, work: Callable[[Any], object]) -> None:
    """Call `work` with each index that cuts `shape` into pieces of at most `most` elements."""
    threads = math.prod(shape) // THREAD_SHARE
    if threads > 1:
        run_all((partial(work, index) for index in pieces(shape, most)), threads)
    else:
        for index in pieces(shape, most):
            work(index)


def convert(target: NDArray[Any], source: Any) -> None:
    """NumPy's unsafe cast, as silent as the GPU's."""
    with np.errstate(all="ignore"):
        lossy = target.dtype.kind in "iuf" and np.iscomplexobj(source)
        np.copyto(target, source.real if lossy else source, casting="unsafe")


def copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    """`convert`, in one share for each thread that pays."""
    nbytes = target.nbytes
    threads = min(nbytes // COPY_SHARE_BYTES, math.isqrt(nbytes // COPY_HEAD_START), thread_count())
    if threads < 2:
        convert(target, source)
        return
    shares: Iterable[Any]
    if target.flags.c_contiguous and source.flags.c_contiguous:
        target, source = target.reshape(-1), source.reshape(-1)
        shares = _falling_shares(target.size, threads, COPY_HEAD_START // 2 // target.itemsize)
    else:
        shares = pieces(target.shape, -(-target.size // threads))
    move = np.copyto if target.dtype == source.dtype else convert
    run_all([partial(move, target[index], source[index]) for index in shares], threads)


def _falling_shares(size: int, count: int, fall: int) -> Iterable[slice]:
    """Each is `fall` shorter than the last, since its thread starts later."""
    edges = (size * index // count + fall * index * (count - index) // 2 for index in range(count + 1))
    return itertools.starmap(slice, itertools.pairwise(edges))


def _strip(operands: Sequence[Any], index: Any) -> list[Any]:
    return [operand[index] if isinstance(operand, np.ndarray) else operand for operand in operands]


def map_strips(formula: Formula, out: NDArray[Any], operands: Sequence[Any]) -> None:
    """Array operands have the shape of `out`."""
    direct = isinstance(formula, np.ufunc) and (
        out.dtype.kind == "c" or not any(map(np.iscomplexobj, operands))
    )

    def work(index: Any) -> None:
        with np.errstate(all="ignore"):
            if direct:
                formula(*_strip(operands, index), out=out[index], casting="unsafe")
            else:
                convert(out[index], formula(*_strip(operands, index)))

    least = THREAD_SHARE if direct or formula is identity else STRIP
    in_parallel(out.shape, strip_length(out.size, out.itemsize * len(operands), least), work)


def reduce_strips(fold: np.ufunc, formula: Formula, shape: Shape, operands: Sequence[Any]) -> Any:
    """Array operands have `shape`."""
    partials = []
    with np.errstate(all="ignore"):
        for index in pieces(shape, STRIP):
            values = np.asarray(formula(*_strip(operands, index)))
            widened = fold is np.add and values.dtype.kind in "fc"
            partials.append(
                fold.reduce(values, None, np.result_type(values, np.float64) if widened else None)
            )
        return fold.reduce(np.array(partials))
