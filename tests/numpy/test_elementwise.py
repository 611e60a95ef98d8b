"""Each ufunc, its options and its methods, against NumPy."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import arena.numpy as xp
from arena import Arena
from arena.graph.operations import UFUNCS
from arena.numpy import elementwise
from tests.numpy.strategies import ALL, BOOLS, assert_equal, assert_like_numpy, examples, samples

NAMES = sorted(ufunc.__name__ for ufunc in UFUNCS)
NUMBERS = st.sampled_from([True, 0, 2, -3, 300, 0.5, -1.5, 1j, np.float32(1.5), np.int16(3)])
TWO_SHAPES = hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=4)


@st.composite
def operands(draw, count):
    if count == 1:
        return [draw(samples())]
    first, second = draw(TWO_SHAPES).input_shapes
    first = draw(samples(shape=first))
    second = draw(samples([first.dtype], second) | samples(shape=second) | NUMBERS)
    return draw(st.permutations([first, second]))


@pytest.mark.parametrize("name", [*NAMES, "divmod"])
@examples
@given(data=st.data())
def test_a_ufunc(pool, name, data):
    theirs = getattr(np, name)
    drawn = data.draw(operands(theirs.nin))
    # A power's rounding grows with its exponent, in NumPy too.
    exponent = drawn[-1] if isinstance(drawn[-1], int) else 0
    ulps = max(64, 4 * exponent) if "power" in name else 8

    def on_copies(*given):  # NumPy 2.1 crashes on some comparisons of strided arrays
        return theirs(*(each.copy() if isinstance(each, np.ndarray) else each for each in given))

    assert_like_numpy(pool, getattr(xp, name), on_copies, *drawn, ulps=ulps, floor=1)


def test_a_strided_array_is_compared_with_an_integer_beyond_its_range(pool):
    x = pool.zeros((3, 4), "uint8")[::-1, ::2]
    assert [each.tolist() for each in (x > -1, xp.greater(300, x), x == 256)] == [
        [[truth] * 2] * 3 for truth in (True, True, False)
    ]


def test_each_name_is_the_ufunc_that_numpy_gives_it():
    found = {name: each for name in elementwise.__all__ if isinstance(each := getattr(xp, name), xp.ufunc)}
    assert {each.__name__ for each in found.values()} == set(NAMES)
    for name, ours in found.items():
        theirs = getattr(np, {"degrees": "rad2deg", "radians": "deg2rad"}.get(name, name))
        assert (ours.__name__, ours.nin, ours.nout) == (theirs.__name__, theirs.nin, 1)
        assert pickle.loads(pickle.dumps(ours)) is ours


@pytest.mark.parametrize("name", ["add", "divide", "less", "sqrt", "absolute", "logical_or"])
@pytest.mark.parametrize("option", ["out", "where", "dtype"])
@examples
@given(data=st.data())
def test_the_options(pool, name, option, data):
    # Conversions to integers are defined only for numbers that fit.
    arguments = [data.draw(samples(shape=(2, 3), awkward=False)) for _ in range(getattr(np, name).nin)]
    options = {"casting": data.draw(st.sampled_from(["same_kind", "same_kind", "safe", "no"]))}
    if option == "dtype":
        options["dtype"] = data.draw(st.sampled_from(["float32", "complex128", "int64", "bool"]))
    else:
        options["out"] = data.draw(samples(["float64", "complex64", "int64"], (2, 2, 3), broadcast=False))
    if option == "where":
        options["where"] = data.draw(samples(BOOLS, (3,)) | st.just(False) | st.just([1, 0, 1]))
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), *arguments, **options, ulps=2**32, floor=1)


def test_dtype_is_that_of_the_computation(pool):
    counts = pool.asarray(np.array([200, 100], "uint8"))
    assert_equal(xp.add(counts, counts, dtype="int16"), np.array([400, 200], "int16"))
    assert_equal(xp.multiply(counts, 1.9, dtype="int32", casting="unsafe"), np.array([200, 100], "int32"))
    assert xp.multiply(counts, 0.255, counts, casting="unsafe").tolist() == [51, 25]


def test_out_is_returned_and_may_overlap_or_be_numpys(pool):
    x = pool.asarray([1.0, 4.0, 9.0])
    assert xp.sqrt(x, x) is x
    assert xp.add(x[::-1], x, out=(x,)) is x
    host = np.full((2, 3), 7, "float32")
    assert xp.negative(x, out=host, where=[True, False, True]) is host
    assert host.tolist() == [[-4, 7, -4]] * 2
    assert xp.add(x, 1, out=host).tolist() == [[5, 5, 5]] * 2
    assert xp.negative(x, where=[True, False, True]).tolist() == [-4, 0, -4]
    rest = xp.empty_like(x)
    assert [each.tolist() for each in xp.divmod(x, 3, out=(x, rest))] == [[1] * 3, [1] * 3]
    assert x.tolist() == [1] * 3


def test_operands_of_any_kind_and_the_arena_of_the_result(pool):
    with Arena("1 MiB", backend=pool.backend) as other:
        ours, theirs = pool.asarray([1, 2]), other.asarray([10, 20])
        assert xp.add(theirs, ours).device is other
        assert xp.add([1, 2], ours).device is pool
        stacked = xp.add([theirs, ours], np.array([1, 1]))
        assert (stacked.device, stacked.tolist()) == (other, [[11, 21], [2, 3]])
        with other.scope():
            assert xp.add(1, 2).device is other
            assert_equal(xp.add(1, 2.0), np.add(1, 2.0))
            assert_equal(xp.sqrt(4), np.sqrt(4))


@pytest.mark.parametrize("exponent", [2, 2.0, 0.5, -1, -1.0, 1, 0, 3, True, np.float64(2), np.int8(-1)])
@examples
@given(base=samples(awkward=False))
def test_a_scalar_power(pool, exponent, base):
    assert_like_numpy(pool, lambda x: x**exponent, lambda x: np.power(x, exponent), base, floor=1)


def test_the_short_cuts_are_exact(pool):
    values = np.random.default_rng(0).uniform(0, 9, 100_003).astype("float32")
    for exponent in (2, 0.5, -1, 1):
        assert_equal(pool.asarray(values) ** exponent, values**exponent, ulps=0)


def test_integers_have_no_negative_powers(pool):
    base, exponents = pool.asarray([2, 3]), pool.asarray([2, -1])
    for exponent in (-1, exponents, [2, -1], np.int8(-2)):
        with pytest.raises(ValueError, match="negative integer powers: make"):
            base**exponent
    with pytest.raises(ValueError, match="negative integer powers: make"):
        2**exponents
    assert xp.power(base, exponents, where=exponents > 0).tolist() == [4, 0]
    assert xp.power(base, -1, dtype=float).tolist() == pytest.approx([1 / 2, 1 / 3])


@pytest.mark.parametrize(
    "name", ["add", "multiply", "minimum", "maximum", "fmin", "logical_and", "logical_or"]
)
@examples
@given(x=samples(awkward=False), axis=st.sampled_from([0, -1, None]), keepdims=st.booleans())
def test_reduce(pool, name, x, axis, keepdims):
    ours, theirs = getattr(xp, name).reduce, getattr(np, name).reduce
    assert_like_numpy(pool, ours, theirs, x, axis, keepdims=keepdims, ulps=64, floor=10)


@pytest.mark.parametrize("name", ["add", "multiply"])
@examples
@given(x=samples(awkward=False), axis=st.sampled_from([0, -1]))
def test_accumulate(pool, name, x, axis):
    assert_like_numpy(pool, getattr(xp, name).accumulate, getattr(np, name).accumulate, x, axis, floor=10)


@examples
@given(a=samples(), b=samples())
def test_outer(pool, a, b):
    assert_like_numpy(pool, xp.subtract.outer, np.subtract.outer, a, b)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "minimum", "maximum"])
@examples
@given(data=st.data(), dtype=st.sampled_from(ALL[1:]))
def test_at(pool, name, data, dtype):
    def changed(module):
        return lambda target, *more: (getattr(module, name).at(target, *more), target)[1]

    target = data.draw(samples([dtype], (4, 2), awkward=False, broadcast=False))
    values = data.draw(samples([dtype], (2,), awkward=False) | st.just(2))
    index = data.draw(st.sampled_from([[0, 0, -1], ([1, 1], [0, 0]), slice(2), 1]))
    if (pool.backend, dtype) == ("cuda", "complex128") and name not in ("add", "subtract"):
        with pytest.raises(TypeError, match="does not take complex128 on a GPU"):
            getattr(xp, name).at(pool.zeros(2, dtype), [0], 1)
        return
    assert_like_numpy(pool, changed(xp), changed(np), target, index, values, floor=10)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: xp.add(x), TypeError, "takes 2"),
        (lambda x: xp.sin(x, x, out=x), TypeError, "at most one out"),
        (lambda x: xp.sin(x, out=[0, 0]), TypeError, "takes an array"),
        (lambda x: xp.sin(x, out=(x, x)), ValueError, "one result"),
        (lambda x: xp.sin(x, out=x[:1]), ValueError, "shape"),
        (lambda x: xp.sin(x, where=x), TypeError, "takes bools"),
        (lambda x: xp.invert(x), TypeError, "astype"),
        (lambda x: xp.hypot.reduce(x), TypeError, "no hypot.reduce.*asnumpy"),
        (lambda x: xp.maximum.accumulate(x), TypeError, "no maximum.accumulate"),
        (lambda x: xp.sin.outer(x, x), ValueError, "two operands"),
        (lambda x: xp.add.at(np.ones(2), [0], x[0]), TypeError, "arena array"),
        (lambda x: xp.add.at(x, [2], 1), IndexError, "out of bounds"),
    ],
)
def test_bad_arguments(pool, call, error, text):
    with pytest.raises(error, match=text):
        call(pool.asarray([1.0, 2.0]))


def test_large_operands_with_a_mask(pool):
    a, b = np.random.default_rng(0).uniform(-2, 2, (2, 701, 701)).astype("float32")
    out = pool.asarray(a)
    xp.arctan2(out, pool.asarray(b).T, out=out, where=pool.asarray(b[0] > 0))
    assert_equal(out, np.arctan2(a, b.T, out=a, where=b[0] > 0))
