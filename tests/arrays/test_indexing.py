"""Indexing with arrays of integers and bools, to read and to assign, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arena.arrays.assignment import assign_at
from arena.backends.host.backend import HostBackend
from tests.numpy.strategies import INTEGERS, assert_equal, examples, samples, shapes

many = settings(max_examples=4 * examples.max_examples)
FOLDS = [np.add, np.subtract, np.multiply, np.minimum, np.maximum]


@pytest.fixture(autouse=True, params=["native", "composed"])
def _natives(request, monkeypatch):
    if request.param == "composed":
        monkeypatch.setattr(HostBackend, "natives", frozenset())


@st.composite
def indices(draw, shape):
    """An index for NumPy, and for each of its items the form in which we get it."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    common = [(3,), (2, 3), (4,), (1,), (0,)][rng.integers(5)]
    items, rest = [], list(shape)
    while rest and (not items or rng.random() < 0.9):
        kind = rng.choice(["array"] * 5 + ["mask", "mask", "slice", "slice", "integer", "new", "bool", "..."])
        if kind == "array":
            dtype, side = np.dtype(rng.choice(INTEGERS)), rest.pop(0)
            sides = [1 if rng.random() < 0.2 else each for each in common[rng.random() < 0.2 :]]
            beyond = int(not side or rng.random() < 0.05)
            low = -side - beyond if dtype.kind == "i" else 0
            items.append(rng.integers(low, side + beyond, sides).astype(dtype))
        elif kind == "mask":
            count = rng.integers(1, len(rest) + 1)
            items.append(rng.random(rest[:count]) < rng.choice([0, 0.5, 0.5, 1]))
            del rest[:count]
        elif kind == "slice":
            items.append(draw(st.slices(rest.pop(0))))
        elif kind == "integer":
            items.append(int(rng.integers(-1, rest.pop(0))))
        elif kind == "...":
            items.append(...)
            del rest[: rng.integers(len(rest) + 1)]
        else:
            items.append(None if kind == "new" else bool(rng.random() < 0.8))
    return tuple(items), rng.choice(["arena", "arena", "numpy", "list"], len(items))


def in_forms(pool, items, forms):
    def converted(item, form):
        if not isinstance(item, np.ndarray) or form == "numpy":
            return item
        return item.tolist() if form == "list" and item.size else pool.asarray(item)

    index = tuple(map(converted, items, forms))
    return index[0] if len(index) == 1 else index


@many
@given(x=samples(shape=shapes(1, 4)), data=st.data())
def test_reading(pool, x, data):
    items, forms = data.draw(indices(x.shape))
    ours, index = x.on(pool), in_forms(pool, items, forms)
    try:
        expected = x.numpy[items]
    except (IndexError, DeprecationWarning):
        with pytest.raises(IndexError):
            ours[index]
    else:
        assert_equal(ours[index], expected, ulps=0)


def check_storing(pool, x, data, fold):
    items, forms = data.draw(indices(x.shape))
    ours, expected, index = x.on(pool), x.numpy, in_forms(pool, items, forms)
    store = ours.__setitem__ if fold is None else lambda *args: assign_at(ours, *args, fold)
    try:
        shape = expected[items].shape
    except (IndexError, DeprecationWarning):
        with pytest.raises(IndexError):
            store(index, 1)
    else:
        fitting = st.sampled_from([shape, shape, shape[1:], ()])
        values = data.draw(samples([x.dtype], fitting, awkward=fold in (None, np.minimum, np.maximum)))
        store(index, values.on(pool) if data.draw(st.booleans()) else values.numpy)
        spread = np.broadcast_to(values.numpy, shape).copy()
        if fold is None:
            expected[items] = spread
        else:
            with np.errstate(all="ignore"):
                fold.at(expected, items, spread)
    assert_equal(ours, expected, *((0,) if fold is None else (16, 16)))


@many
@given(x=samples(shape=shapes(1, 4), broadcast=False), data=st.data())
def test_assigning(pool, x, data):
    check_storing(pool, x, data, None)


@pytest.mark.parametrize("fold", FOLDS)
@examples
@given(data=st.data())
def test_folding(pool, fold, data):
    dtypes = [*INTEGERS, "float32", "float64", "complex64"]
    # NumPy's `at` checks no index into an empty array, and ours does.
    x = data.draw(samples(dtypes, shapes(1, 3, min_side=1), broadcast=False, awkward=False))
    check_storing(pool, x, data, fold)


def test_the_last_of_repeated_assignments_holds(pool):
    index = np.random.default_rng(0).integers(-101, 101, 600_001)
    ours, expected = pool.zeros(101, "int64"), np.zeros(101, "int64")
    ours[pool.asarray(index)] = pool.asarray(np.arange(index.size))
    expected[index] = np.arange(index.size)
    assert_equal(ours, expected)


@pytest.mark.parametrize("size", [7, 300_001])
def test_values_and_indices_may_overlap_the_target(pool, size):
    order = np.random.default_rng(0).permutation(size)
    ours, expected = pool.asarray(order), order.copy()
    ours[ours] = ours[::-1]
    expected[order] = order[::-1]
    assert_equal(ours, expected)
    flags = ours % 3 == 0
    flags[flags[::-1]] = False
    assert_equal(flags, (expected % 3 == 0) & (expected[::-1] % 3 != 0))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_extremes_of_an_index_dtype_touch_nothing(pool, dtype):
    x = pool.zeros(5, "int32")
    for extreme in {np.iinfo(dtype).min, np.iinfo(dtype).max} - {0}:
        for index in (given := np.array([1, extreme], dtype), pool.asarray(given)):
            with pytest.raises(IndexError, match=f"index {extreme} is out of bounds"):
                x[index] = 1
    assert not x.get().any()


@pytest.mark.parametrize("index", [[0.5], np.ones(2, bool), ([0, 1], [0, 1, 2]), ([0], [0], [0]), "a", 1.0])
def test_a_bad_index(pool, index):
    with pytest.raises(IndexError):
        pool.zeros((3, 3), "int32")[index]


@pytest.mark.parametrize("index", [[0, 1], np.array([True, True, False])])
@pytest.mark.parametrize("shape", [(3,), (2, 2)])
def test_values_that_do_not_fit_the_selection(pool, index, shape):
    x = pool.zeros(3, "int32")
    with pytest.raises(ValueError, match="shape"):
        x[index] = np.ones(shape, "int32")
    assert not x.get().any()


@examples
@given(x=samples(shape=shapes(1, 4), broadcast=False), data=st.data())
def test_one_mask_for_the_leading_axes(pool, x, data):
    mask = data.draw(samples(["bool"], x.shape[: data.draw(st.integers(1, len(x.shape)))]))
    ours, expected = x.on(pool), x.numpy
    assert_equal(ours[mask.on(pool)], expected[mask.numpy], ulps=0)
    shape = expected[mask.numpy].shape
    values = data.draw(samples([x.dtype], st.sampled_from([shape, shape[1:], ()])))
    ours[mask.on(pool)], expected[mask.numpy] = values.on(pool), values.numpy
    assert_equal(ours, expected, ulps=0)


def test_a_large_transposed_operand(pool):
    x = np.random.default_rng(0).random((3, 301, 523), "float32")
    ours = pool.asarray(x)
    for order in [(0, 2, 1), (2, 0, 1), (2, 1, 0)]:
        assert_equal(ours.transpose(order).copy(), x.transpose(order), ulps=0)
        assert_equal(ours.transpose(order)[::-1] + 1, x.transpose(order)[::-1] + 1, ulps=0)
    ours.T[ours.T > 0.5] = x[x > 0.5] = 0
    assert_equal(ours, x, ulps=0)


def test_a_large_array(pool):
    rng = np.random.default_rng(0)
    x, rows = rng.random((601, 1001), "float32"), rng.integers(-601, 601, 1001)
    ours, mask = pool.asarray(x), x < 0.3
    for index in (mask, rows, (slice(None), rows), (rows[:, None], rows), (slice(None, None, -2), mask[0])):
        assert_equal(ours[index], x[index], ulps=0)
        assert_equal(ours.T[::-1].T[index], x[:, ::-1][index], ulps=0)
    assert_equal(ours[ours < 0.3], x[mask], ulps=0)
    ours[ours < 0.3], x[mask] = x[mask][::-1], x[mask][::-1]
    assert_equal(ours, x, ulps=0)
    counts, places = pool.zeros(601, "int32"), rng.integers(0, 601, 600_001)
    assign_at(counts, pool.asarray(places), 2, np.add)
    assert_equal(counts, 2 * np.bincount(places).astype("int32"))
