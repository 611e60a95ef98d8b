"""The array surface, against NumPy."""

import copy
import ctypes
import operator
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from arena import Arena
from tests.support import assert_matches, random_array

DTYPES = [
    "bool",
    "int8",
    "uint16",
    "int32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]
IN_PLACE = [operator.iadd, operator.isub, operator.imul, operator.itruediv]


@settings(max_examples=60)
@given(data=st.data(), shape=arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5))
def test_basic_indexing_reads_and_writes_like_numpy(pool, data, shape):
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    expected = random_array(shape, "int32")
    array = pool.asarray(expected)
    assert_matches(array[index], expected[index])
    array[index] = expected[index] = random_array(np.shape(expected[index]), "int32", 1)
    assert_matches(array, expected)


def test_bad_indices_are_refused(pool):
    array = pool.zeros((10, 2), "float32")
    assert array[8:2].shape == (0, 2)
    for index in (
        10,
        -11,
        (0, 0, 0),
        (..., ...),
        1.0,
        array,
        "a",
        [10],
        np.ones(9, bool),
        ([0, 1], [0, 1, 0]),
    ):
        with pytest.raises(IndexError):
            array[index]


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a.T,
        lambda a: a.transpose(1, 0, 2),
        lambda a: a.transpose((-1, 0, 1)),
        lambda a: a.reshape(4, -1),
        lambda a: a[:, :, ::2].reshape((6, 2)),
        lambda a: a.T.reshape(12, 2, order="F"),
        lambda a: a.ravel(),
        lambda a: a[:1, :, :1].squeeze(),
        lambda a: a.view("complex64"),
        lambda a: a[::-1].view("uint8"),
    ],
)
def test_views_share_memory(pool, view):
    expected = random_array((2, 3, 4), "float32")
    array = pool.asarray(expected)
    in_use = pool.stats().in_use
    ours = view(array)
    assert pool.stats().in_use == in_use
    assert_matches(ours, view(expected), 0)
    ours[0] = view(expected)[0] = 1
    assert_matches(array, expected, 0)


def test_an_impossible_view_raises(pool):
    array = pool.zeros((4, 6), "float32")
    impossible = [
        lambda: array.T.ravel(copy=False),
        lambda: array[:, :5].reshape(20, copy=False),
        lambda: array.reshape(5, 5),
    ]
    for view in [*impossible, lambda: array[:, ::2].view("float64"), lambda: array[:, 1:5].view("float64")]:
        with pytest.raises(ValueError, match="view"):
            view()


@pytest.mark.parametrize("dtype", DTYPES)
def test_unary_results_are_new_arrays(pool, dtype):
    expected = random_array((5, 6), dtype)[::-1, 1::2]
    array = pool.asarray(random_array((5, 6), dtype))[::-1, 1::2]
    results = [
        (array.copy(), expected),
        (copy.copy(array), expected),
        (copy.deepcopy(array), expected),
        (array.astype(dtype), expected),
        (array.astype("complex64"), expected.astype("complex64")),
        (array.astype(bool), expected.astype(bool)),
        (abs(array), abs(expected)),
        (array.conj(), expected.conj()),
        (array.real, expected.real),
        (array.imag, expected.imag),
        (array.sum(), expected.sum()),
        (array.min(), expected.min()),
        (array.max(), expected.max()),
    ]
    array.release()
    for result, value in results:
        assert_matches(result, value)


@pytest.mark.parametrize(
    "dtypes",
    [
        ("uint8", "uint8"),
        ("int8", "uint16"),
        ("uint64", "int64"),
        ("bool", "float16"),
        ("int32", "float32"),
        ("complex64", "float64"),
    ],
)
def test_operators_promote_and_broadcast_like_numpy(pool, dtypes):
    left, right = random_array((4, 1, 3), dtypes[0]), random_array((3, 5), dtypes[1], 1)
    for operate in [*OPERATORS, operator.lt, operator.eq]:
        assert_matches(operate(pool.asarray(left), pool.asarray(right).T), operate(left, right.T))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    "other", [3, 2.5, 1 + 2j, True, np.float64(2), np.array(3, "int16"), np.arange(1.0, 5)]
)
def test_scalars_and_numpy_operands_on_either_side(pool, dtype, other):
    expected = random_array(4, dtype)
    assert_matches(pool.asarray(expected) * other, expected * other)
    result = other / pool.asarray(expected)
    assert type(result) is type(pool.array(1, dtype))
    assert_matches(result, other / expected)


@pytest.mark.parametrize("operate", IN_PLACE)
def test_in_place_operators_cope_with_strides_and_overlap(pool, operate):
    expected = random_array((70, 70), "float32")
    array = pool.asarray(expected)
    for target, operand in [(np.s_[:], np.s_[:1]), (np.s_[1:], np.s_[:-1]), (np.s_[::2], np.s_[1::2, ::-1])]:
        view = array[target]
        assert (
            operate(view, array[operand] + 0.125 if operate is operator.itruediv else array[operand]) is view
        )
        operate(
            expected[target], expected[operand] + 0.125 if operate is operator.itruediv else expected[operand]
        )
    array[:] = array.T
    assert_matches(array, expected.T)


def test_what_numpy_refuses_is_refused(pool):
    integers = pool.zeros(4, "uint8")
    with pytest.raises(TypeError, match="float64"):
        integers /= 2
    with pytest.raises(OverflowError):
        integers + 300
    with pytest.raises(ValueError, match=r"\(2, 4\)"):
        integers += pool.zeros((2, 4), "uint8")
    with pytest.raises(ValueError, match="broadcast"):
        integers + pool.zeros(3, "uint8")
    with pytest.raises(TypeError):
        integers + "1"
    with pytest.raises(ValueError, match="empty"):
        integers[:0].max()
    assert_matches(integers < 300, np.ones(4, bool))
    assert_matches(integers[:0].sum(), np.uint64(0))


def test_nothing_is_lost_silently_on_the_way_in(pool):
    array = pool.zeros(3, "uint8")
    with pytest.raises(ValueError, match=r"shape \(4,\)"):
        array.set(np.zeros(4, "uint8"))
    with pytest.raises(TypeError, match="astype"):
        array.set(np.ones(3))
    with pytest.raises(ValueError, match="-1 to 300"):
        array.set([-1, 0, 300])
    for value in (256, -1, 0.5, float("nan"), 1j):
        with pytest.raises(ValueError, match="does not fit"):
            array.fill(value)
    with pytest.warns(np.exceptions.ComplexWarning):
        pool.zeros(3, "complex64").astype("float32")
    array.set([1, 2, 255])
    assert_matches(array, np.array([1, 2, 255], "uint8"))
    assert np.signbit(pool.array(2, "float32").fill(-0.0).get()).all()


def test_long_reductions_are_accurate_and_pass_nan_on(pool):
    data = np.full(1_000_003, 0.1, "float32")
    data[777_777] = -3
    array = pool.asarray(data)
    assert_matches(array.sum(), np.float32(data.sum(dtype="float64")), 1)
    assert (float(array.min()), float(array.max())) == (-3, data[0])
    array[123_456] = np.nan
    assert np.isnan([float(array.min()), float(array.max())]).all()


def test_division_by_zero_gives_infinity_on_both_back_ends(pool):
    with warnings.catch_warnings(action="error"):
        assert_matches(pool.asarray([1.0, -1.0, 0.0]) / 0, np.array([np.inf, -np.inf, np.nan]))


def test_arrays_behave_as_sequences_and_numbers(pool):
    array = pool.asarray([[0, 1], [2, 3]])
    assert [int(row[1]) for row in array] == [1, 3]
    assert (len(array), array[1, 1].shape, bool(array[0, 0]), complex(array[1, 0])) == (2, (), False, 2)
    with pytest.raises(ValueError, match="not one number"):
        bool(array)


def test_get_returns_a_copy(pool):
    array = pool.zeros(3, "int32")
    array.get()[:] = 5
    assert int(array.sum()) == 0


def test_a_result_comes_from_the_first_operand_s_arena(pool):
    with Arena("1 MiB") as other:
        total = other.asarray([1.0]) + pool.asarray([2.0])
        assert (float(total), other.stats().in_use, pool.stats().in_use) == (3, 256, 0)


def test_numpy_works_on_host_arrays():
    array = Arena("1 MiB", backend="host").asarray([0.0, 1.0, 4.0])
    np.testing.assert_array_equal(np.sqrt(array), [0, 1, 2])
    assert np.negative(array, out=array) is array
    np.asarray(array)[:2] = 9, 8
    imported = np.from_dlpack(array)
    assert np.shares_memory(imported, np.asarray(array))
    # Older NumPy makes every such import read-only.
    assert imported.flags.writeable == np.from_dlpack(np.zeros(1)).flags.writeable
    np.array(array)[2] = 7
    np.testing.assert_array_equal(array, [9, 8, -4])
    assert (float(np.sum(array)), np.mean(array)) == (13, 13 / 3)


@pytest.mark.parametrize("cores", [2, 5, 16])
@pytest.mark.parametrize("size", [2**21, 2**23 + 1, 2**26 - 3])
def test_a_copy_shared_among_threads_leaves_nothing_out(monkeypatch, cores, size):
    from arena.backends.host import elementwise

    monkeypatch.setattr(elementwise, "thread_count", lambda: cores)
    monkeypatch.setattr("arena.backends.workers.thread_count", lambda: cores)
    source, target = np.random.default_rng(0).integers(1, 256, size, "uint8"), np.zeros(size, "uint8")
    elementwise.copy(target, source)
    assert np.array_equal(target, source)


@pytest.mark.parametrize("copy", [None, False, True])
def test_a_dlpack_capsule_says_whether_it_is_a_copy(pool, copy):
    array = pool.zeros(4, "float32")
    capsule = array.__dlpack__(max_version=(1, 0), copy=copy)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    *_, flags, data = (ctypes.c_uint64 * 5).from_address(pointer(capsule, b"dltensor_versioned"))
    assert (flags, data != array.ptr) == ((2, True) if copy else (0, False))
