"""An array's operators and methods, and what NumPy's own functions make of it."""

import operator
import warnings

import numpy as np
import pytest

import arena
import arena.numpy as xp
from tests.numpy.strategies import assert_equal

VALUES = np.array([[3, 1, 2], [6, 5, 4]])
ARITHMETIC = "add sub mul floordiv mod pow and or xor lshift rshift"


@pytest.mark.parametrize("name", f"{ARITHMETIC} truediv eq ne lt le gt ge".split())
def test_an_operator_on_either_side(pool, name):
    apply, x = getattr(operator, f"__{name}__"), pool.asarray(VALUES)
    for ours, theirs in [(2, 2), ([1, 2, 3], [1, 2, 3]), (x[0], VALUES[0])]:
        assert_equal(apply(x, ours), apply(VALUES, theirs))
        assert_equal(apply(ours, x), apply(theirs, VALUES))
    for other in (VALUES[0], np.int8(2)):
        assert_equal(apply(x, other), apply(VALUES, other))
        # NumPy takes this one, and on the host keeps all but arithmetic and comparisons to itself.
        result = apply(other, x)
        assert isinstance(result, arena.Array) or (pool.backend == "host" and name in ARITHMETIC.split()[3:])
        np.testing.assert_array_equal(xp.asnumpy(result), apply(other, VALUES), strict=True)


@pytest.mark.parametrize("name", ARITHMETIC.split())
def test_an_operator_in_place(pool, name):
    apply, x = getattr(operator, f"__i{name}__"), pool.asarray(VALUES)
    assert apply(x, x[0]) is x
    assert_equal(x, apply(VALUES.copy(), VALUES[0]))


def test_the_other_operators(pool):
    def results(x):
        return [-x, +x, ~x, abs(-x), x @ x.T, *divmod(x, 4), *divmod(7, x)]

    x = pool.asarray(VALUES)
    assert_equal(results(x), results(VALUES))
    assert (5 in x, 9 in x) == (True, False)
    with pytest.raises(TypeError):
        x + "1"
    with pytest.raises(TypeError, match="in place"):
        x /= 2


METHODS = {
    **dict.fromkeys(["all", "any", "argmax", "argmin", "argsort", "max", "mean", "min", "prod", "std"], (1,)),
    **dict.fromkeys(["sum", "var", "cumsum", "cumprod", "repeat", "diagonal", "trace"], (1,)),
    **dict.fromkeys(["nonzero", "flatten", "ravel", "squeeze", "conj", "copy", "transpose"], ()),
    **{"clip": (2, 4), "dot": ([1, 2, 3],), "round": (-1,), "swapaxes": (0, 1), "take": ([4, 0],)},
    **{"astype": ("int8",), "reshape": (3, 2)},
}


@pytest.mark.parametrize("name", METHODS)
def test_a_method(pool, name):
    call = operator.methodcaller(name, *METHODS[name])
    assert_equal(call(pool.asarray(VALUES)[:, ::-1]), call(VALUES[:, ::-1]))


def test_sort_works_in_place(pool):
    x = pool.asarray(VALUES)
    assert x[1].sort() is None
    assert (x.tolist(), x[1].searchsorted(5).item()) == ([[3, 1, 2], [4, 5, 6]], 1)


def test_items_and_flags(pool):
    x = pool.asarray(VALUES, "int16")
    assert (x.item(4), x.item(-1), x.item(0, 2), x.item((1, 0)), x[:1, :1].item()) == (5, 4, 2, 6, 3)
    assert (x.T.tolist(), x.itemsize, x.tobytes()) == (VALUES.T.tolist(), 2, VALUES.astype("int16").tobytes())
    for ours, theirs in [(x, VALUES), (x.T, VALUES.T), (x[:, ::2], VALUES[:, ::2]), (x[0], VALUES[0])]:
        assert [ours.flags[name] for name in "CFW"] == [theirs.flags[name] for name in "CFW"]
    assert not xp.broadcast_to(x, (2, 2, 3)).flags.writeable
    with pytest.raises(ValueError, match="not one number"):
        x.item()
    with pytest.raises(IndexError):
        x.item(6)


def test_a_0d_array_is_like_a_number(pool):
    x = pool.asarray(VALUES)
    mean, place = x.mean(), x.argmin()
    assert (f"{mean:.2f}", f"{mean}", str(mean), f"{place:03d}", round(mean)) == (
        "3.50",
        "3.5",
        "3.5",
        "001",
        4,
    )
    assert ("abc"[place], list(range(place)), x[place].tolist(), x[0, place:].tolist()) == (
        "b",
        [0],
        [6, 5, 4],
        [1, 2],
    )
    assert (float(mean), complex(mean), int(mean), bool(mean), mean[()].item()) == (3.5, 3.5, 3, True, 3.5)
    assert str(x) == str(VALUES)
    with pytest.raises(TypeError, match="index"):
        "abc"[mean]
    with pytest.raises(TypeError):
        f"{x:.2f}"
    x.release()
    assert "released" in str(x)


def test_real_and_imag_are_copies_with_setters(pool):
    z = pool.asarray([1 + 2j, 3 + 4j])
    z.real, z.imag = [5, 6], 0
    z.imag += 1
    with pytest.warns(RuntimeWarning, match=r"a\.imag is a copy") as caught:
        z.imag[...] = 9
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        named = z.real
        named[0] = 9
    assert (z.tolist(), named.tolist()) == ([5 + 1j, 6 + 1j], [9, 6])
    with pytest.raises(TypeError, match="no imaginary part"):
        named.imag = 1


def test_methods_take_a_stream(pool):
    stream = None
    if pool.backend == "cuda":
        from pycuda.driver import Stream

        with pool.activate():
            stream = Stream()
    x = pool.asarray(VALUES, stream=stream)
    results = x.std(axis=0, stream=stream), x.clip(2, 4, stream=stream), x.astype("float32", stream)
    assert_equal(results, (VALUES.std(axis=0), VALUES.clip(2, 4), VALUES.astype("float32")))


def test_device_and_namespace(pool):
    x = pool.asarray(VALUES)
    assert (x.device, x.T.device, x.__array_namespace__(api_version="2023.12")) == (pool, pool, xp)
    assert x.to_device(pool) is x
    with pytest.raises(ValueError, match="versions"):
        x.__array_namespace__(api_version="1999.12")


# Each with whether it gives an arena array on the host, as the last release did.
NUMPYS = {
    "sqrt": (np.sqrt, False),
    "abs": (np.abs, False),
    "maximum": (lambda x: np.maximum(x, 2), False),
    "power": (lambda x: np.power(x, 2), False),
    "add": (lambda x: np.add(x, 2), True),
    "add.reduce": (np.add.reduce, False),
    "mean": (np.mean, False),
    "std": (np.std, False),
    "clip": (lambda x: np.clip(x, 2, 4), False),
    "round": (np.round, False),
    "argmax": (np.argmax, False),
    "cumsum": (np.cumsum, False),
    "sort": (np.sort, False),
    "where": (lambda x: np.where(x > 2, x, 0), False),
    "zeros_like": (np.zeros_like, False),
    "fft2": (np.fft.fft2, False),
    "sum": (np.sum, True),
    "max": (np.max, True),
    "transpose": (np.transpose, True),
}


@pytest.mark.parametrize("name", NUMPYS)
def test_numpys_own_functions(pool, name):
    call, ours_on_the_host = NUMPYS[name]
    result = call(pool.asarray(VALUES, "float64"))
    assert isinstance(result, arena.Array) == (ours_on_the_host or pool.backend == "cuda")
    np.testing.assert_allclose(xp.asnumpy(result), call(VALUES.astype(float)), atol=1e-12)
