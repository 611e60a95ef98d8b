"""Each primitive at the sizes and strides where its kernels change: vectors, tails, tiles and parts."""

import numpy as np
import pytest

from arena.graph import primitives
from arena.graph.dtypes import total_dtype
from arena.runtime.dispatch import evaluate
from tests.support import assert_matches, random_array

VIEWS = {
    "whole": lambda a: a,
    "inset": lambda a: a[1:, 1:],
    "ragged rows": lambda a: a[:, :-1],
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-2],
    "flat and odd": lambda a: a.reshape(-1)[:-3].reshape(1, -1),
    "narrow": lambda a: a.reshape(-1, 2),
}
views = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def both(pool, shape, dtype, seed=0):
    data = random_array(shape, dtype, seed)
    return pool.asarray(data), data


@views
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "complex64", "complex128"])
def test_a_map_reads_and_writes_any_view(pool, view, dtype):
    (a, ours), (b, theirs) = both(pool, (160, 224), dtype), both(pool, (160, 224), dtype, 1)
    assert_matches(view(a) + view(b).copy(), view(ours) + view(theirs), 0)
    assert_matches(view(a) - view(b)[:, :1], view(ours) - view(theirs)[:, :1], 0)
    evaluate(np.add, view(a), view(b)[0], out=view(a))
    np.add(view(ours), view(theirs)[0], out=view(ours))
    assert_matches(a, ours, 0)


@views
@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_a_reduction_along_any_axes(pool, view, axes, dtype):
    ours, theirs = map(view, both(pool, (1200, 408), dtype))
    for fold in (np.add, np.maximum):
        expected = fold.reduce(theirs, axes, total_dtype(fold, theirs.dtype))
        assert_matches(evaluate(primitives.reduce, ours, static=(fold, axes)), expected, 2000)


@views
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_first_of_equal_extremes_or_the_first_nan_is_found(pool, view, axis, dtype):
    data = random_array((1200, 408), dtype)
    if dtype == "float32":
        data = np.where(random_array(data.shape, dtype, 1) > 9.99, np.nan, data.round(2))
    for fold, find in ((np.maximum, np.argmax), (np.minimum, np.argmin)):
        found = evaluate(primitives.arg_reduce, view(pool.asarray(data)), static=(fold, axis))
        assert_matches(found, find(view(data), axis))


@pytest.mark.parametrize(
    "shape", [(1, 1_200_003, 1), (7, 5001, 3), (3, 700, 130), (9000, 5, 1), (40, 63, 1)], ids=str
)
@pytest.mark.parametrize(
    ("dtype", "total"),
    [("bool", "int32"), ("int8", "int8"), ("float32", "float32"), ("complex64", "complex64")],
)
def test_a_scan(pool, shape, dtype, total):
    ours, theirs = both(pool, shape, dtype)
    expected = np.cumsum(theirs, 1, total_dtype(np.add, np.dtype(total))).astype(total)
    assert_matches(evaluate(primitives.scan, ours, static=(np.add, 1, np.dtype(total))), expected, 2)


@pytest.mark.parametrize(
    "shape",
    [(1001, 1), (999, 5), (70, 300), (3, 4096), (3, 4097), (2, 9001), (1, 70_001), (2, 140_001)],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64", "complex128"])
def test_a_sort_is_stable_and_puts_nan_last(pool, shape, dtype):
    data = random_array(shape, dtype)
    if data.dtype.kind in "fc":
        data = np.where(
            random_array(shape, "f4", 1) > 9.5, np.nan, (data - 2).round(1) * random_array(shape, "i1", 2)
        ).astype(dtype)
    assert_matches(evaluate(primitives.sort, pool.asarray(data)), np.sort(data), 0)
    assert_matches(
        evaluate(primitives.sort, pool.asarray(data), static=(True,)), np.argsort(data, stable=True)
    )


@pytest.mark.parametrize("bins", [3, 200, 40_000])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "int64", "float64", "complex64"])
@pytest.mark.parametrize("fold", [np.add, np.subtract, np.maximum])
def test_a_scatter_folds_every_repeat_in(pool, bins, dtype, fold):
    index = np.random.default_rng(0).integers(-bins, bins, 3001 if dtype == "float16" else 60_001, "int32")
    values = np.random.default_rng(1).integers(2, size=len(index)).astype(dtype)
    ours, expected = pool.zeros(bins, dtype), np.zeros(bins, dtype)
    evaluate(primitives.scatter, values, index, static=(0, (bins,), fold), out=ours)
    fold.at(expected, index, values)
    assert_matches(ours, expected, 0)


def test_a_sort_of_many_tiles_for_each_block(pool):
    ours, theirs = both(pool, (9_000_001,), "float32")
    assert_matches(evaluate(primitives.sort, ours), np.sort(theirs), 0)


def test_a_search_and_an_iota(pool):
    ordered, (values, on_host) = np.sort(random_array(5001, "f4").round(1)), both(pool, (300, 301), "f4")
    values, on_host = evaluate(np.rint, values), np.rint(on_host)
    for side in ("left", "right"):
        found = evaluate(
            primitives.search, pool.asarray(ordered[::-1])[::-1], values.T, static=(side == "right",)
        )
        assert_matches(found, np.searchsorted(ordered, on_host.T, side))
    assert_matches(
        evaluate(primitives.iota, static=(100_001,), allocator=pool._allocator), np.arange(100_001)
    )
