"""Shapes, order, joining and padding, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from tests.numpy.strategies import ALL, assert_equal, assert_like_numpy, examples, samples, shapes


def axis_of(x, spare=0):
    """Now and then out of range."""
    count = len(x.shape) + spare
    return st.sampled_from([*range(-count, count)] * 3 + [count])


def axes_of(x, spare=0):
    return axis_of(x, spare) | st.lists(axis_of(x, spare), max_size=2).map(tuple)


def few(values, count=None):
    return st.lists(values, min_size=count or 0, max_size=3 if count is None else count).map(tuple)


def orders(x):
    return st.none() | st.permutations(range(len(x.shape)))


COUNTS, PLACES = st.integers(0, 3), st.integers(-7, 7)
# The arguments after the array.
VIEWS = {
    **dict.fromkeys(["atleast_1d", "atleast_2d", "atleast_3d", "fliplr", "flipud"], lambda x: ()),
    "array_split": lambda x: (COUNTS | few(PLACES), axis_of(x)),
    "broadcast_to": lambda x: (shapes(max_dims=2).map(lambda more: more + x.shape) | shapes(),),
    "expand_dims": lambda x: (axes_of(x, 1),),
    "flip": lambda x: (st.none() | axes_of(x),),
    "moveaxis": lambda x: (axes_of(x), axes_of(x)),
    "permute_dims": lambda x: (orders(x),),
    "rot90": lambda x: (PLACES, st.just((0, 1)) | few(axis_of(x), 2)),
    "split": lambda x: (COUNTS | few(PLACES), axis_of(x)),
    "squeeze": lambda x: (st.none() | axes_of(x) if x.shape else st.none(),),
    "swapaxes": lambda x: (axis_of(x), axis_of(x)),
    "transpose": lambda x: (orders(x),),
}
OTHERS = {
    "ravel": lambda x: (st.sampled_from("CF"),),
    "repeat": lambda x: (st.integers(-1, 3) | few(COUNTS), st.none() | axis_of(x)),
    "reshape": lambda x: (st.permutations(x.shape) | st.sampled_from([-1, (2, -1)]), st.sampled_from("CF")),
    "roll": lambda x: (PLACES | few(PLACES, 2), st.none() | axes_of(x) if x.shape else st.none()),
    "tile": lambda x: (COUNTS | few(COUNTS),),
}


def check(pool, name, *args, **options):
    # NumPy 2.1.0 takes the order of a reshape only by name.
    by_name = {"reshape": lambda x, shape, order="C": np.reshape(x, shape, order=order)}
    assert_like_numpy(pool, getattr(xp, name), by_name.get(name, getattr(np, name)), *args, ulps=0, **options)


@pytest.mark.parametrize("name", [*VIEWS, *OTHERS])
@examples
@given(x=samples(), data=st.data())
def test_a_function_of_one_array(pool, name, x, data):
    check(pool, name, x, *data.draw(st.tuples(*(VIEWS | OTHERS)[name](x))))


@examples
@given(x=samples(shape=shapes(min_dims=1)), data=st.data())
def test_unstack(pool, x, data):
    check(pool, "unstack", x, axis=data.draw(axis_of(x)))


@examples
@given(x=samples(shape=shapes(min_dims=1)), data=st.data())
def test_repeat_with_a_count_for_each_element(pool, x, data):
    counts = data.draw(samples(["bool", "int8", "uint16", "int64"], x.shape[-1:], awkward=False))
    check(pool, "repeat", x, counts, -1)
    assert_like_numpy(
        pool, lambda x, n: xp.repeat(x, abs(n), -1), lambda x, n: np.repeat(x, abs(n), -1), x, counts
    )


@examples
@given(arrays=st.lists(samples(shape=shapes(max_side=2)), max_size=3))
def test_broadcasting_several(pool, arrays):
    check(pool, "broadcast_arrays", *arrays)


def test_broadcast_shapes():
    assert xp.broadcast_shapes((3, 1), 0, ()) == (3, 0)
    with pytest.raises(ValueError, match="cannot broadcast"):
        xp.broadcast_shapes((3,), (2,))


@pytest.mark.parametrize(
    "name", ["concat", "concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"]
)
@examples
@given(x=samples(), data=st.data())
def test_joining(pool, name, x, data):
    longer = st.integers(0, 3).map(lambda side: (side, *x.shape[1:]))
    arrays = [x, *data.draw(st.lists(samples(shape=st.just(x.shape) | longer), max_size=2))]
    options = {}
    if name in ("concat", "concatenate", "stack"):
        options["axis"] = data.draw(axis_of(x, 1) if name == "stack" else st.none() | axis_of(x))
    check(pool, name, arrays, **options)


@examples
@given(x=samples(shape=(2, 3)), y=samples(shape=(1, 3)), dtype=st.sampled_from(ALL))
def test_joining_into_a_dtype_and_append(pool, x, y, dtype):
    check(pool, "concatenate", [x, y], dtype=dtype)
    check(pool, "append", x, y)
    check(pool, "append", x, y, 0)


def test_joining_into_one_of_the_parts(pool):
    x = pool.asarray(np.arange(6))
    assert xp.concatenate([x[3:], x[:3]], out=x) is x
    assert x.tolist() == [3, 4, 5, 0, 1, 2]


def test_views_take_no_memory(pool):
    x = pool.zeros((4, 1, 6), "float32")
    before = pool.stats().in_use
    views = [xp.rot90(x), xp.flip(x), xp.squeeze(x), xp.moveaxis(x, 0, 2), xp.ravel(x), *xp.split(x, 2)]
    views += [*xp.unstack(x), xp.expand_dims(x, 0), xp.broadcast_to(x, (4, 5, 6)), xp.diagonal(x)]
    assert pool.stats().in_use == before
    x.fill(1)
    assert all(view.get().all() for view in views)


@pytest.mark.parametrize(
    "copy",
    [lambda x: xp.roll(x, 0), lambda x: xp.tile(x, 1), lambda x: xp.repeat(x, 1), lambda x: xp.pad(x, 0)],
)
def test_a_copy_that_changes_nothing_is_still_a_copy(pool, copy):
    x = pool.zeros(3, "int32")
    copy(x).fill(1)
    assert not x.get().any()


MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


@pytest.mark.parametrize("mode", MODES)
@examples
@given(x=samples(shape=shapes(min_dims=1)), data=st.data())
def test_pad(pool, mode, x, data):
    width = st.integers(0, 2) | st.integers(0, 12)
    widths = data.draw(width | few(width, 2) | few(few(width, 2), len(x.shape)))
    values = st.sampled_from([1, 2.5, (3, 4), [(axis, axis + 5) for axis in range(len(x.shape))]])
    check(
        pool, "pad", x, widths, mode, **({"constant_values": data.draw(values)} if mode == "constant" else {})
    )


@pytest.mark.parametrize("mode", MODES)
def test_pad_by_every_width_around_the_length(pool, mode):
    for side in (1, 2, 3):
        for before, after in np.ndindex(5, 5):
            x = np.arange(1, side + 1)
            assert_equal(xp.pad(pool.asarray(x), (before, after), mode), np.pad(x, (before, after), mode))


def test_pad_with_a_value_on_the_device(pool):
    x = pool.asarray([1.0, 3.0])
    assert xp.pad(x, 1, constant_values=x.mean()).tolist() == [2, 1, 3, 2]


@pytest.mark.parametrize(
    ("width", "options", "error", "message"),
    [
        (-1, {}, ValueError, "negative"),
        (1.5, {}, TypeError, "integers"),
        ((1, 2, 3), {}, ValueError, "a pair"),
        (1, {"mode": "median"}, ValueError, "asnumpy"),
        (1, {"mode": "edge", "constant_values": 1}, ValueError, "constant_values"),
        (1, {"mode": "reflect", "reflect_type": "odd"}, ValueError, "reflect_type"),
    ],
)
def test_pad_refuses(pool, width, options, error, message):
    with pytest.raises(error, match=message):
        xp.pad(pool.zeros(3, "float32"), width, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.roll(x, (300, -5), (0, 1)),
        lambda xp, x: xp.roll(x.T, 12345),
        lambda xp, x: xp.concatenate([x.T, x.T[::-1]], 1),
        lambda xp, x: xp.repeat(x, np.arange(1001) % 3, 1),
        lambda xp, x: xp.tile(x[::2], (2, 1)),
        lambda xp, x: xp.pad(x, ((3, 700), (17, 2)), "symmetric"),
    ],
)
def test_a_large_array(pool, call):
    x = np.random.default_rng(0).random((601, 1001), "float32")
    assert_equal(call(xp, pool.asarray(x)), call(np, x), ulps=0)
