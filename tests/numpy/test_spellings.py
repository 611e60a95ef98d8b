"""NumPy's names for arguments, and what a slip or a missing name says."""

import numpy as np
import pytest

import arena.numpy as xp
from tests.numpy.strategies import assert_equal

VALUES = np.arange(6.0).reshape(2, 3)
BY_NAME = {
    "broadcast_to": lambda x: {"array": x, "shape": (2, 2, 3)},
    "expand_dims": lambda x: {"a": x, "axis": 1},
    "flip": lambda x: {"m": x},
    "moveaxis": lambda x: {"a": x, "source": 0, "destination": 1},
    "permute_dims": lambda x: {"a": x, "axes": (1, 0)},
    "repeat": lambda x: {"a": x, "repeats": 2},
    "roll": lambda x: {"a": x, "shift": 1},
    "squeeze": lambda x: {"a": x[:1]},
    "take": lambda x: {"a": x, "indices": [1]},
    "take_along_axis": lambda x: {"arr": x, "indices": np.array([[1], [0]]), "axis": 1},
    "tensordot": lambda x: {"a": x, "b": x},
    "tile": lambda x: {"A": x, "reps": 2},
}


@pytest.mark.parametrize("name", BY_NAME)
def test_the_array_can_be_passed_by_numpys_name(pool, name):
    arguments = BY_NAME[name]
    assert_equal(getattr(xp, name)(**arguments(pool.asarray(VALUES))), getattr(np, name)(**arguments(VALUES)))


def test_matrix_power_by_name(pool):
    assert_equal(xp.linalg.matrix_power(a=pool.asarray(VALUES[:, :2]), n=2), VALUES[:, :2] @ VALUES[:, :2])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.concatenate(x, x), TypeError, "one list"),
        (lambda x: xp.stack(x, x), TypeError, "one list"),
        (lambda x: xp.fft.fft2(x, 8), TypeError, "one side for each axis"),
        (lambda x: xp.fft.fftn(x, axes=0), TypeError, "one side for each axis"),
        (lambda x: xp.linalg.cross(x, x, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: xp.einsum, AttributeError, r"asnumpy\(array\) to numpy.einsum"),
        (lambda x: xp.random, AttributeError, r"use numpy.random .* asarray\(\)"),
    ],
)
def test_a_slip_is_explained(pool, call, error, message):
    with pytest.raises(error, match=message):
        call(pool.asarray(VALUES))


def test_helpers_that_take_no_array(pool):
    x = pool.asarray(VALUES)
    with xp.errstate(divide="ignore"):
        assert [float((1 / x)[place]) for place in xp.ndindex(1, 2)] == [np.inf, 1]
