"""Arrays for Hypothesis, and the comparison of one of our functions with NumPy's."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import arena
from arena.backends.probe import cuda_problem

BOOLS = ["bool"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
REAL = BOOLS + INTEGERS + FLOATS
ALL = REAL + COMPLEX

# On a GPU nearly every example compiles a kernel.
examples = settings(max_examples=16 if cuda_problem() else 10)


def shapes(min_dims=0, max_dims=3, min_side=0, max_side=5):
    return hnp.array_shapes(min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side)


@dataclass(frozen=True)
class Sample:
    """A view of `base`, which can be laid out alike in NumPy and in an arena."""

    base: np.ndarray
    steps: tuple
    order: tuple
    shape: tuple

    def _viewed(self, base):
        return base[(*(slice(None, None, step) for step in self.steps), ...)].transpose(self.order)

    @property
    def dtype(self):
        return self.base.dtype

    @property
    def numpy(self):
        view = self._viewed(self.base.copy())
        return view if view.shape == self.shape else np.broadcast_to(view, self.shape)

    def on(self, pool):
        view = self._viewed(pool.asarray(self.base))
        return view._viewing(view._span().broadcast_to(self.shape))


def _values(rng, shape, dtype, awkward):
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real, values.imag = (_values(rng, shape, values.real.dtype, awkward) for _ in "ri")
        return values
    if dtype.kind == "f":
        values, special = rng.uniform(-4, 4, shape), [0.0, -0.0, 1.0, -1.0, 0.5, 2.5]
        special += [np.nan, np.inf, -np.inf] * awkward
    else:
        limits = np.iinfo(dtype)
        values, special = (
            rng.integers(max(limits.min, -9), 10, shape),
            [0, 1] + [limits.min, limits.max] * awkward,
        )
    chosen = np.array(special, dtype)[rng.integers(len(special), size=shape)]
    return np.where(rng.random(shape) < 0.25, chosen, np.asarray(values).astype(dtype))


@st.composite
def samples(draw, dtypes=ALL, shape=None, *, awkward=True, broadcast=True):
    """With negative and zero strides and, if `awkward`, often NaN, infinity or the integer extremes."""
    shape = shape if isinstance(shape, tuple) else draw(shapes() if shape is None else shape)
    dtype, rng = np.dtype(draw(st.sampled_from(dtypes))), np.random.default_rng(draw(st.integers(0, 999)))
    plain = rng.random() < 0.4
    order = tuple(range(len(shape)) if plain else map(int, rng.permutation(len(shape))))
    steps = tuple(1 if plain else int(rng.choice([1, 1, -1, 2, -2])) for _ in shape)
    stored = [1 if broadcast and not plain and side and rng.random() < 0.2 else side for side in shape]
    sides = [stored[order.index(axis)] * abs(step) for axis, step in enumerate(steps)]
    return Sample(_values(rng, sides, dtype, awkward and rng.random() < 0.5), steps, order, shape)


def _each(value, convert):
    if isinstance(value, list | tuple):
        return type(value)(_each(each, convert) for each in value)
    if isinstance(value, dict):
        return {name: _each(each, convert) for name, each in value.items()}
    return convert(value) if isinstance(value, Sample) else value


def assert_equal(result, expected, ulps=8, floor=0.0):
    """Arena arrays with NumPy's shapes, dtypes and values. Errors count against the value plus `floor`."""
    if isinstance(expected, list | tuple):
        assert len(result) == len(expected)
        for ours, theirs in zip(result, expected, strict=True):
            assert_equal(ours, theirs, ulps, floor)
        return
    assert isinstance(result, arena.Array)
    result, expected = result.get(), np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc":
        limits = np.finfo(expected.dtype)
        share = ulps * float(limits.eps)
        result, expected = (each.astype(np.result_type(each, np.float64)) for each in (result, expected))
        if (
            expected.dtype.kind == "c"
        ):  # which part of such a number is infinite or NaN depends on the machine
            result, expected = (np.where(np.isfinite(each), each, np.nan) for each in (result, expected))
        np.testing.assert_allclose(result, expected, share, share * floor + float(limits.tiny) * bool(ulps))
    else:
        np.testing.assert_array_equal(result, expected)


def assert_like_numpy(pool, ours, theirs, *args, ulps=8, floor=0.0, **options):
    """The same result, or the same kind of error, with nothing left in the arena."""
    before = pool.stats().in_use
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), pool.scope():
        our_args, our_options = _each((args, options), lambda sample: sample.on(pool))
        their_args, their_options = _each((args, options), lambda sample: sample.numpy)
        try:
            expected = theirs(*their_args, **their_options)
        except (IndexError, OverflowError, TypeError, ValueError, ZeroDivisionError) as error:
            kinds = (IndexError, OverflowError, TypeError, ValueError, ZeroDivisionError)
            with pytest.raises(tuple(kind for kind in kinds if isinstance(error, kind))):
                ours(*our_args, **our_options)
            return
        held = pool.stats().in_use
        assert_equal(ours(*our_args, **our_options), expected, ulps, floor)
        assert pool.stats().in_use == held
    assert pool.stats().in_use == before
