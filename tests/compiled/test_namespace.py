"""All of `arena.numpy` and `arena.fft` whose shape does not depend on data gives the eager result."""

import copy
import doctest
import functools
import types

import numpy as np
import pytest

import arena
import arena.numpy as xp
from arena import Arena, fft
from arena.compiled.arguments import leaves, mapped
from tests.compiled.helpers import counted
from tests.numpy.loops import LOOPS
from tests.numpy.test_docstrings import FUNCTIONS
from tests.support import assert_matches, random_array

# Their shapes depend on data, or in the case of bincount on a `minlength` that is tested below.
REFUSED = {"argwhere", "asnumpy", "flatnonzero", "nonzero", "unique", "bincount"}
REFUSED |= {f"unique_{kind}" for kind in ("all", "counts", "inverse", "values")}
# These give what is no array or number, or leave the values unset.
LEFT_OUT = {"empty", "empty_like", "finfo", "iinfo", "__array_namespace_info__"}
SELECTING = ("segmentation", "undersampled_mri")  # loops that index with an arena array as a mask


def assert_same(ours, theirs):
    for one, other in zip(leaves(ours), leaves(theirs), strict=True):
        if isinstance(other, arena.Array):
            assert_matches(one, other.get(), ulps=16)
        else:
            np.testing.assert_equal(one, other)


def compare(function, *args, **kwargs):
    """The eager result. The compiled one, and the arguments after it, must be the same."""
    copies = mapped(copy.copy, (args, kwargs))
    result = arena.compile(function)(*copies[0], **copies[1])
    expected = function(*args, **kwargs)
    assert_same((result, copies), (expected, (args, kwargs)))
    return expected


def as_arena_array(value):
    plain = isinstance(value, list) and all(
        type(each) in (bool, int, float, complex) for each in leaves(value)
    )
    return xp.asarray(value) if plain else value


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name.partition(".")[2] not in LEFT_OUT])
def test_the_calls_in_a_docstring(name):
    function, short, calls = FUNCTIONS[name], name.partition(".")[2], []

    def checked(*args, **kwargs):
        calls.append(args)
        if short in REFUSED:
            with pytest.raises(TypeError, match=r"cannot read an array's values|minlength"):
                arena.compile(function)(*map(as_arena_array, args))
            return function(*args, **kwargs)
        if short not in ("repeat", "split", "array_split", "asarray"):  # whose lists are shapes
            compare(function, *mapped(copy.copy, [*map(as_arena_array, args)]), **mapped(copy.copy, kwargs))
        return compare(function, *args, **kwargs)

    def spying(module):
        names = {key: checked if value is function else value for key, value in vars(module).items()}
        return types.SimpleNamespace(**names)

    spy = spying(xp)
    spy.fft, spy.linalg = spying(xp.fft), spying(xp.linalg)
    with Arena("16 MiB", backend="host") as pool, pool.scope():
        names = {"np": np, "xp": spy}
        for example in doctest.DocTestParser().get_examples(function.__doc__):
            exec(example.source, names)
    assert calls


def test_whole_loops():
    with Arena("16 MiB", backend="host") as pool, pool.scope():
        scene = xp.asarray(np.random.default_rng(0).random((48, 60), "float32"))
        for loop in (each for each in LOOPS if each.__name__ not in SELECTING):
            expected = loop(xp, scene).get()
            result = arena.compile(functools.partial(loop, xp))(scene).get()
            np.testing.assert_allclose(result, expected, 0, 2e-4 * abs(expected).max(), err_msg=loop.__name__)


X = random_array((6, 8), "float32")
MASK = np.arange(8) % 3 == 0
# Each takes an array and a float, of which a new value traces nothing.
RUN_TIME = {
    "clip": lambda x, t: xp.clip(x, -t, t),
    "full": lambda x, t: (xp.full(3, t), xp.full_like(x, t), xp.asarray(t, "f4"), xp.linspace(0, t, 4)),
    "fill": lambda x, t: (x.copy().fill(t), xp.copyto(x[1], t)),
    "pad": lambda x, t: (xp.pad(x, 1, constant_values=t), xp.pad(x.astype("i2"), 1, constant_values=t)),
    "initial": lambda x, t: (x.sum(initial=t), x.max(0, initial=x[0, 0], where=x < t)),
    "power": lambda x, t: abs(x) ** (t + 2),
    "bincount": lambda x, t: xp.bincount(abs(x[0]).astype("u1"), x[1] * t, minlength=10),
    "histogram": lambda x, t: (xp.histogram(x * t, 5), xp.histogram(x * 0 + t, 2, density=True)),
    "histogram of integers": lambda x, t: xp.histogram(x.astype("i2"), 4, weights=x * t),
    "histogram in a range": lambda x, t: (xp.histogram(x, 4, (-t, x.max())), xp.histogram(x * t, 3, (0, 9))),
    "histogram with edges": lambda x, t: (xp.histogram(x, xp.sort(x[0]) * t), xp.histogram(x, [-1, 0, 5])),
    "quantile": lambda x, t: (xp.quantile(x, xp.asarray(t) / 4, 1), xp.nanpercentile(x, abs(x[0]) * t, 0)),
    "digitize": lambda x, t: xp.digitize(x, xp.arange(4.0) * (t - 2)),
    "interp": lambda x, t: xp.interp(x, xp.arange(8) / 8, x[0], period=t),
    "unwrap": lambda x, t: (xp.unwrap(x, period=t), xp.unwrap(x, period=abs(x[0, 0]))),
    "roll": lambda x, t: (
        xp.roll(x, (x * (t - 2)).argmax()),
        xp.roll(x, (np.floor(t).astype(int), -1), (0, 1)),
    ),
    "known masks": lambda x, t: (
        x[:, MASK] * t,
        x.T[MASK],
        x[xp.ix_([0, 1], MASK)],
        xp.repeat(x, MASK * 2, 1),
    ),
    "assigning through known masks": lambda x, t: x.T.__setitem__(MASK, x.T[:3] * t),
    "searchsorted": lambda x, t: xp.searchsorted(x[0], t, sorter=x[0].argsort()),
    "numpy's names": lambda x, t: np.where(np.abs(x) > t, np.fft.ifft(np.fft.fft(x)).real, np.mean(x)),
}


@pytest.mark.parametrize("name", RUN_TIME)
def test_floats_and_arrays_are_not_read(pool, name):
    function = counted(RUN_TIME[name])
    with pool.scope():
        for t in (1.5, 2.75):
            ours, theirs = xp.asarray(X), xp.asarray(X)
            expected = mapped(
                lambda each: xp.asarray(each) if isinstance(each, np.ndarray) else each,
                RUN_TIME[name](theirs, t),
            )
            assert_same((function(ours, t), ours), (expected, theirs))
    assert len(function.traces) == 1


def test_a_float_quantile_keeps_the_dtype(pool):
    assert compare(xp.quantile, pool.asarray(X), 0.3).dtype == "float32"


@pytest.mark.parametrize(
    ("function", "kind", "text"),
    [
        (lambda x: xp.bincount(x.astype("i4"), minlength=20), ValueError, "below minlength"),
        (lambda x: xp.bincount(abs(x).astype("u1"), minlength=3), ValueError, "below minlength"),
        (lambda x: xp.histogram(x / 0), ValueError, "must be finite"),
        (lambda x: xp.histogram(x, x), ValueError, "monotonically"),
        (lambda x: xp.quantile(x, x), ValueError, "range"),
        (lambda x: xp.digitize(x, x), ValueError, "monotonically"),
        (lambda x: xp.nanargmax(x * np.nan), ValueError, "all NaN"),
        (lambda x: xp.average(x, weights=x * 0), ZeroDivisionError, "add up to zero"),
        (lambda x: xp.unravel_index(x.argmax() + 9, (3, 3)), ValueError, "out of bounds"),
    ],
)
def test_a_check_of_values_is_made_by_the_call(pool, function, kind, text):
    with pytest.raises(kind, match=rf"test_namespace.py:\d+: .*{text}"):
        arena.compile(function)(pool.asarray(X.ravel()))


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_the_transforms_of_arena_fft(pool, name):
    transform, x = getattr(fft, name), pool.asarray(X.astype("int16"))
    result = compare(
        lambda x: transform(x, (9, 4), (1, 0), "ortho") if "r" not in name else transform(x, (4, 9)), x
    )
    compare(lambda x, out: transform(x, out=out) is out, x, transform(x) * 0)
    assert result.dtype in ("float32", "complex64")


@pytest.mark.parametrize("shape", [(6, 8), (8,)])
def test_transforms_in_place(pool, shape):
    def filtered(x, z):
        spectrum = fft.rfftn(x, inplace=True)
        spectrum *= 2
        fft.irfftn(spectrum, x.shape, inplace=True)
        fft.fftn(z, inplace=True)

    data, function = random_array(shape, "float32"), arena.compile(filtered)
    x, z = pool.padded(shape, "float32"), pool.asarray(data, "complex64")
    x.set(data)
    function(x, z)
    assert_matches(x, 2 * data, 16)
    assert_matches(z, np.fft.fftn(data), 16)
    arena.compile(lambda: fft.rfftn(x, inplace=True).shape)()
    assert_matches(fft.irfftn(x._viewing(x._span().half_spectrum()), shape), 2 * data, 16)
    with pytest.raises(ValueError, match=r"one from pool.padded\(\)"):
        function(x.copy(), z)
