"""Products and norms, against NumPy."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from arena import Arena
from arena.backends.host.backend import HostBackend
from tests.numpy.strategies import (
    ALL,
    COMPLEX,
    INTEGERS,
    assert_equal,
    assert_like_numpy,
    examples,
    samples,
    shapes,
)

# Sums cancel, so errors count against the size of the terms.
CLOSE = {"ulps": 16, "floor": 100}
BATCHES = st.sampled_from([(), (), (1,), (2,), (3, 1), (0,)])


@pytest.fixture(params=["native", "composed"])
def _natives(request, monkeypatch):
    if request.param == "composed":
        monkeypatch.setattr(HostBackend, "natives", frozenset())


def operands(shape):
    """BLAS may skip a zero that meets an infinity, so only integers go to their extremes."""
    return samples(shape=shape, awkward=False) | samples(INTEGERS[:4], shape)


@pytest.mark.usefixtures("_natives")
@pytest.mark.parametrize("name", ["matmul", "dot", "inner", "vecdot", "vdot", "outer"])
@examples
@given(sides=shapes(3, 3, max_side=4), data=st.data())
def test_a_product(pool, name, sides, data):
    rows, length, columns = sides
    last = (length, columns) if name in ("matmul", "dot") else (rows, length)
    first, second = (
        data.draw(
            operands(data.draw(st.sampled_from([data.draw(BATCHES) + core] * 4 + [(length,)] * 2 + [()])))
        )
        for core in ((rows, length), last)
    )
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), first, second, **CLOSE)


@pytest.mark.usefixtures("_natives")
@examples
@given(summed=shapes(max_dims=2, max_side=3), rows=BATCHES, columns=BATCHES, data=st.data())
def test_tensordot(pool, summed, rows, columns, data):
    first, second = data.draw(operands(rows + summed)), data.draw(operands(summed + columns))
    assert_like_numpy(pool, xp.tensordot, np.tensordot, first, second, len(summed), **CLOSE)
    pairs = [*range(len(summed))][::-1], [*range(-len(summed), 0)][::-1]
    assert_like_numpy(pool, xp.tensordot, np.tensordot, second, first, pairs, **CLOSE)


@examples
@given(x=operands(shapes(1, 3)), offset=st.integers(-2, 2), dtype=st.sampled_from([None, "complex128"]))
def test_diagonals_and_transposes(pool, x, offset, dtype):
    assert_like_numpy(pool, xp.trace, np.trace, x, offset, dtype=dtype, **CLOSE)
    assert_like_numpy(pool, xp.linalg.trace, np.linalg.trace, x, offset=offset, dtype=dtype, **CLOSE)
    assert_like_numpy(pool, xp.linalg.diagonal, np.linalg.diagonal, x, offset=offset)
    assert_like_numpy(pool, xp.matrix_transpose, np.matrix_transpose, x)


@examples
@given(axis=st.sampled_from([0, -1]), data=st.data())
def test_products_of_vectors(pool, axis, data):
    vectors = samples(ALL[1:], st.sampled_from([(3,), (3, 3), (3, 1), (2, 3)]), awkward=False)
    first, second = data.draw(vectors), data.draw(vectors)
    assert_like_numpy(pool, xp.linalg.cross, np.linalg.cross, first, second, axis=axis, **CLOSE)
    assert_like_numpy(pool, xp.linalg.vecdot, np.linalg.vecdot, first, second, axis=axis, **CLOSE)
    assert_like_numpy(pool, xp.linalg.outer, np.linalg.outer, first, second, **CLOSE)


@examples
@given(x=samples(["bool", *INTEGERS], st.sampled_from([(3, 3), (2, 2, 2), (2, 3)])), n=st.integers(0, 6))
def test_matrix_power(pool, x, n):
    assert_like_numpy(pool, xp.linalg.matrix_power, np.linalg.matrix_power, x, n)


@pytest.mark.usefixtures("_natives")
def test_matmul_in_place(pool):
    x = pool.asarray([[1.0, 2.0], [3.0, 4.0]])
    alias = x
    x @= x
    assert alias.tolist() == [[7, 10], [15, 22]]
    with pytest.raises(ValueError, match="shape"):
        x @= x[0]


@pytest.mark.usefixtures("_natives")
def test_large_products(pool):
    rng = np.random.default_rng(0)
    first, second = rng.random((67, 301), "float32"), rng.random((301, 45), "float32")
    assert_equal(pool.asarray(first) @ second, first @ second, ulps=32)
    long = rng.random(600_001) + 1j
    assert_equal(xp.vdot(pool.asarray(long), long[::-1]), np.vdot(long, long[::-1]), ulps=1000)


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "complex64", "complex128"])
@pytest.mark.parametrize("stacks", [((), ()), ((3,), ()), ((), (2,)), ((5, 1), (1, 3))], ids=str)
def test_products_with_few_columns(pool, dtype, stacks):
    def drawn(*shape):
        real, imaginary = np.random.default_rng(0).integers(-3, 4, (2, *shape))
        return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)

    first, second = drawn(*stacks[0], 700, 401), drawn(*stacks[1], 401, 3)
    assert_equal(pool.asarray(first) @ second, first @ second)
    assert_equal(pool.asarray(first)[..., ::-2, :] @ second, first[..., ::-2, :] @ second)


@pytest.mark.parametrize(("rows", "columns"), [((64, 256), (2048, 256, 4)), ((64, 1 << 18), (1 << 18, 4))])
def test_few_columns_are_not_copied_whole_outside_the_arena(rows, columns):
    random = np.random.default_rng(0)
    first, second = (random.integers(-1, 2, shape, np.int8).astype("float32") for shape in (rows, columns))
    with Arena("128 MiB", backend="host") as pool:
        operands = pool.asarray(first), pool.asarray(second)
        tracemalloc.start()
        try:
            found = xp.matmul(*operands)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < second.nbytes / 2
        assert_equal(found, first @ second)


# NumPy's own powers overflow in half precision.
NORMED = samples(["bool", *INTEGERS[:4], "float32", "float64", *COMPLEX], shapes(min_side=1))


@pytest.mark.parametrize("order", [2, 1, 0, 3, 0.5, -1, np.inf, -np.inf])
@examples
@given(x=NORMED, keepdims=st.booleans(), axis=st.sampled_from([None, 0, -1, (0, -1)]))
def test_vector_norm(pool, order, x, keepdims, axis):
    if x.shape or axis is None:
        options = {"axis": axis, "keepdims": keepdims, "ord": order}
        assert_like_numpy(pool, xp.linalg.vector_norm, np.linalg.vector_norm, x, ulps=64, **options)


@pytest.mark.parametrize("order", [None, "fro", 1, -1, 3, np.inf, -np.inf])
@examples
@given(x=NORMED, keepdims=st.booleans(), axis=st.sampled_from([None, -1, (0, 1), (-1, 0)]))
def test_norm_and_matrix_norm(pool, order, x, keepdims, axis):
    assert_like_numpy(pool, xp.linalg.norm, np.linalg.norm, x, order, axis, keepdims, ulps=64)
    assert_like_numpy(
        pool, xp.linalg.matrix_norm, np.linalg.matrix_norm, x, ord=order, keepdims=keepdims, ulps=64
    )


@pytest.mark.parametrize("order", [0, 1, 2, 3, np.inf])
def test_the_norm_of_nothing_is_zero(pool, order):
    assert_equal(xp.linalg.norm(pool.zeros(0, "float32"), order), np.float32(0))


def test_a_long_norm_keeps_its_digits(pool):
    x = np.full(1_000_001, 0.1, "float32")
    assert_equal(xp.linalg.norm(pool.asarray(x)), np.float32(np.linalg.norm(x.astype(float))), ulps=2)


def test_what_needs_a_decomposition_names_the_way_out(pool):
    with pytest.raises(AttributeError, match="asnumpy"):
        _ = xp.linalg.svd
    for call in (lambda x: xp.linalg.norm(x, 2), lambda x: xp.linalg.matrix_power(x, -1)):
        with pytest.raises(NotImplementedError, match="asnumpy"):
            call(pool.zeros((2, 2), "float32"))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("size", [1 << 20, (1 << 20) + 777])
def test_long_norms_and_products_keep_their_digits(pool, dtype, size):
    value = np.dtype(dtype).type(0.1 + 0.3j if dtype == "complex64" else 0.1)
    x, square = xp.full(size, value, device=pool), abs(complex(value)) ** 2
    for each in (x, x[::-1], x.reshape(1, -1)):
        assert_equal(xp.linalg.norm(each), value.real.dtype.type((square * size) ** 0.5), ulps=16)
        assert_equal(xp.vdot(each, each), value.dtype.type(square * size), ulps=32)
    assert xp.linalg.norm(x.reshape(1, -1), keepdims=True).shape == (1, 1)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_long_products_pair_the_right_elements(pool, dtype):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 601, 503)).astype(dtype)  # so sums are exact
    a = a + 1j * b if dtype == "complex128" else a
    assert_equal(xp.vdot(pool.asarray(a).T, pool.asarray(b)), np.vdot(a.T, b))
    assert_equal([xp.linalg.norm(x) for x in (pool.asarray(a), pool.asarray(a).T)], [np.linalg.norm(a)] * 2)
