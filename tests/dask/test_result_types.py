"""A lazy result says its type before anything is moved, and that is `Registration.align`'s."""

import numpy as np
import pytest

import arena
import arena.dask

da = pytest.importorskip("dask.array")


@pytest.mark.parametrize(
    ("given", "interpolation", "flat", "expected"),
    [
        ("bool", "nearest", None, "bool"),
        (">u2", "nearest", None, "uint16"),
        ("uint16", "nearest", 2, "float32"),
        ("int32", "linear", None, "float64"),
    ],
)
def test_the_type_of_a_lazy_result(pool, given, interpolation, flat, expected):
    frames = np.random.default_rng(0).integers(0, 2, (2, 16, 16)).astype(given)
    options = {"flat": flat, "method": "fast", "arena": pool}
    lazy = arena.dask.align(frames[0], da.from_array(frames), (1, 0), interpolation=interpolation, **options)
    with arena.Registration(frames[0], **options) as plain:
        assert lazy.dtype == plain.align(frames, (1, 0), interpolation=interpolation).dtype == expected
