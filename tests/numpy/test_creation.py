"""Making arrays, ranges, grids and windows, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from arena import Arena, StaleArrayError
from tests.numpy.strategies import ALL, assert_equal, assert_like_numpy, examples, samples, shapes

DTYPES = st.none() | st.sampled_from(ALL)
FILLS = st.sampled_from([True, 3, -1, 300, 2**62, np.int8(5), [1, 2], 0.0])
SIDES = st.integers(0, 5)


def like_numpy(pool, name, *args, **options):
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), *args, **options)


@pytest.fixture
def other(backend):
    with Arena("1 MiB", backend=backend) as arena:
        yield arena


@examples
@given(shape=shapes() | st.integers(-1, 3), dtype=DTYPES, fill=FILLS)
def test_filled_arrays(pool, shape, dtype, fill):
    like_numpy(pool, "zeros", shape, dtype)
    like_numpy(pool, "ones", shape, dtype=dtype)
    like_numpy(pool, "full", shape, fill, dtype)


@examples
@given(x=samples(), dtype=DTYPES, fill=FILLS, shape=st.none() | shapes())
def test_arrays_like_another(pool, x, dtype, fill, shape):
    like_numpy(pool, "zeros_like", x, dtype, shape=shape)
    like_numpy(pool, "ones_like", x, dtype, shape=shape)
    like_numpy(pool, "full_like", x, fill, dtype, shape=shape)


@pytest.mark.parametrize("name", ["array", "asarray", "copy", "ascontiguousarray", "from_dlpack"])
@examples
@given(x=samples(broadcast=False))
def test_conversions(pool, name, x):
    like_numpy(pool, name, x)
    with pool.scope():
        assert_equal(getattr(xp, name)(x.numpy), getattr(np, name)(x.numpy))


def test_a_fill_beyond_int64(pool):
    like_numpy(pool, "full", 2, 2**64 - 1)
    like_numpy(pool, "full", 2, 2**64, "uint64")


def test_orders(pool):
    with pool.scope():
        values = np.arange(6).reshape(2, 3)
        columns = xp.asarray(values, order="F")
        assert_equal([columns, xp.copy(columns, "A"), xp.array(values.tolist(), order="F")], [values] * 3)
        for array in (
            columns,
            xp.copy(columns, "A"),
            xp.empty((2, 3), order="F"),
            xp.ones_like(columns, order="A"),
        ):
            assert (array.shape, array.strides) == ((2, 3), (8, 16))
        assert xp.ascontiguousarray(columns).strides == xp.empty_like(columns).strides == (24, 8)
        with pytest.raises(ValueError, match="order"):
            xp.zeros(2, order="X")


def test_asarray_copies_only_if_it_must(pool, other):
    x = pool.asarray([1.0, 2.0])[::-1]
    assert xp.asarray(x) is xp.asarray(x, "float64", device=pool, copy=False) is xp.from_dlpack(x) is x
    for options in ({"dtype": "float32"}, {"device": other}, {"order": "C"}):
        copy = xp.asarray(x, **options)
        assert (copy.tolist(), copy.device) == ([2, 1], options.get("device", pool))
        assert copy.ptr != x.ptr
        with pytest.raises(ValueError, match="needs a copy"):
            xp.asarray(x, **options, copy=False)
    assert xp.array(x).ptr != x.ptr
    with pytest.raises(ValueError, match="needs a copy"):
        xp.asarray(np.ones(2), device=pool, copy=False)
    with pytest.raises(BufferError, match="needs a copy"):
        xp.from_dlpack(np.ones(2), device=pool, copy=False)
    x.release()
    with pytest.raises(StaleArrayError):
        xp.asarray(x)


def test_an_array_moves_between_back_ends(pool):
    with Arena("1 MiB", backend="host") as host:
        moved = pool.asarray([1, 2]).to_device(host)
        assert (moved.device, moved.to_device(pool).tolist()) == (host, [1, 2])


def test_lists_of_arena_arrays(pool):
    x = pool.asarray([1, 2], "float32")
    assert_equal(xp.asarray([x, x]), np.array([[1, 2]] * 2, "float32"))
    mixed = [[x[1], 5], np.array([3, 4], "int8"), x]
    assert_equal(xp.asarray(mixed), np.array([[2.0, 5], [3, 4], [1, 2]]))
    assert (xp.array(mixed, "uint8").dtype, xp.array(mixed).device, xp.shape(mixed)) == (
        "uint8",
        pool,
        (3, 2),
    )
    assert xp.asnumpy(mixed).tolist() == [[2, 5], [3, 4], [1, 2]]
    with pytest.raises(ValueError, match="one shape"):
        xp.asarray([x, x[:1]])
    with pytest.raises(OverflowError):
        xp.asarray([300], "uint8", device=pool)


def test_asnumpy_outlives_the_array(pool):
    x = pool.asarray([1, 2])
    copy = xp.asnumpy(x)
    x.fill(0).release()
    assert (type(copy), copy.tolist(), pool.stats().exported) == (np.ndarray, [1, 2], 0)
    assert xp.asnumpy(copy) is copy


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_other_libraries_on_the_gpu(gpu_pool, library):
    module = pytest.importorskip(library)
    theirs = module.arange(3) if library == "cupy" else module.arange(3, device="cuda")
    with gpu_pool.scope():
        assert xp.asnumpy(theirs).tolist() == [0, 1, 2]
        assert_equal([xp.from_dlpack(theirs), xp.asarray(theirs), xp.abs(theirs)], [np.arange(3)] * 3)
        assert xp.add(xp.zeros_like(theirs), 4, out=theirs).tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    "name", ["empty", "zeros", "ones", "arange", "eye", "identity", "tri", "hanning", "array"]
)
def test_the_arena_is_the_device_or_the_innermost_scopes(pool, other, name):
    make = getattr(xp, name)
    assert make(2).device is Arena.current()
    with pool.scope():
        assert (make(2).device, make(2, device=other).device) == (pool, other)
        with other.scope():
            assert make(2).device is other
    assert pool.stats().in_use == 0
    with pytest.raises(ValueError, match="takes an Arena"):
        make(2, device="cpu")


@pytest.mark.parametrize("dtype", [None, "int16", "uint8", "float16", "float32", "complex64", "bool"])
@pytest.mark.parametrize(
    "bounds",
    [
        (5,),
        (0,),
        (2,),
        (9, 2),
        (9, 2, -3),
        (0, 1, 0.1),
        (0.5, 6, 1.5),
        (np.float32(3),),
        (1, 2, 0),
        (np.nan,),
    ],
)
def test_arange(pool, bounds, dtype):
    like_numpy(pool, "arange", *bounds, dtype=dtype, floor=1)


ENDS = st.sampled_from([0, -2, 2.5, 1j, np.float32(3)]) | samples(ALL[1:], (2,), awkward=False)


@pytest.mark.parametrize("name", ["linspace", "logspace"])
@pytest.mark.parametrize("endpoint", [True, False])
@examples
@given(start=ENDS, stop=ENDS, num=st.integers(-1, 6), axis=st.sampled_from([0, -1]))
def test_spaced_numbers(pool, name, endpoint, start, stop, num, axis):
    options = {"retstep": True} if name == "linspace" else {"base": 2}
    like_numpy(pool, name, start, stop, num, endpoint, axis=axis, **options, ulps=64, floor=4)


def test_long_ranges(pool):
    like_numpy(pool, "arange", 7, 3_000_000, 3)
    like_numpy(pool, "arange", 2**62, 2**62 + 5)
    like_numpy(pool, "arange", 0, 100, 0.001, "float32")
    like_numpy(pool, "linspace", -1, 1, 500_001, floor=1)
    like_numpy(pool, "linspace", -2, 2, 9, dtype=int)
    like_numpy(pool, "logspace", 0, 1, 3, base=[2, 3], axis=1)
    like_numpy(pool, "tri", 701, 603, -5, "uint8")
    assert xp.linspace(0, 0.3, 50, device=pool)[-1].item() == 0.3


@pytest.mark.parametrize("name", ["eye", "tri"])
@examples
@given(rows=SIDES, columns=st.none() | SIDES, k=st.integers(-6, 6), dtype=st.sampled_from(ALL))
def test_matrices_of_ones(pool, name, rows, columns, k, dtype):
    like_numpy(pool, name, rows, columns, k, dtype)
    like_numpy(pool, "identity", rows, dtype)


@pytest.mark.parametrize("name", ["tril", "triu", "diag"])
@pytest.mark.parametrize("ndim", [1, 2, 3])
@examples
@given(data=st.data(), k=st.integers(-3, 3))
def test_parts_of_matrices(pool, name, ndim, data, k):
    like_numpy(pool, name, data.draw(samples(shape=shapes(ndim, ndim))), k)


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@examples
@given(
    lines=st.lists(samples(shape=shapes(max_dims=2)), max_size=3), sparse=st.booleans(), copy=st.booleans()
)
def test_meshgrid(pool, indexing, lines, sparse, copy):
    like_numpy(pool, "meshgrid", *lines, indexing=indexing, sparse=sparse, copy=copy)


@examples
@given(shape=shapes(), dtype=st.sampled_from(ALL[1:]), sparse=st.booleans())
def test_indices(pool, shape, dtype, sparse):
    like_numpy(pool, "indices", shape, dtype, sparse)


@pytest.mark.parametrize("name", ["mgrid", "ogrid"])
@pytest.mark.parametrize(
    "key",
    [np.s_[:3], np.s_[-1:1:5j], np.s_[:2, -3:4:2], np.s_[:2, 0:1:0.25, 0:1:3j], np.s_[:0, :2], np.s_[1:3,]],
)
def test_grids(pool, name, key):
    assert_like_numpy(pool, getattr(xp, name).__getitem__, getattr(np, name).__getitem__, key, floor=1)


@pytest.mark.parametrize("length", [0, 1, 8, 9])
def test_windows(pool, length):
    for name in ("bartlett", "blackman", "hamming", "hanning"):
        like_numpy(pool, name, length)
    like_numpy(pool, "kaiser", length, 5.0)


@pytest.mark.parametrize("bounds", [(0, 0.6, 0.2), (0, 1.2, 0.4), (0.1, 0.7, 0.3), (0, 0.3, 0.1)])
@pytest.mark.parametrize("narrow", [(1,), (2,), (0, 1, 2)])
def test_a_range_counts_in_the_precision_of_its_bounds(pool, bounds, narrow):
    bounds = [np.float32(each) if place in narrow else each for place, each in enumerate(bounds)]
    like_numpy(pool, "arange", *bounds)
    on_device = [pool.asarray(each) if place in narrow else each for place, each in enumerate(bounds)]
    assert_equal(xp.arange(*on_device), np.arange(*bounds))


@pytest.mark.parametrize("name", ["mgrid", "ogrid"])
@pytest.mark.parametrize(
    "key",
    [
        [slice(-radius, radius + 1) for radius in (1, 2)],
        np.s_[: np.int32(2), : np.int32(3)],
        np.s_[0 : np.float32(0.3) : 0.1, :2],
        np.s_[np.float32(-1) : 1 : 5j, :2],
    ],
)
def test_grids_from_lists_and_numpy_scalars(pool, name, key):
    with pool.scope():
        assert_equal(getattr(xp, name)[key], getattr(np, name)[key])
