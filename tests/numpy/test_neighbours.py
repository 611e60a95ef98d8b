"""Libraries that are written on the array API standard take our arrays."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arena.numpy as xp
from arena import Arena
from tests.numpy.strategies import assert_equal

VALUES = np.random.default_rng(0).random((4, 6))


def test_array_api_compat(pool):
    compat = pytest.importorskip("array_api_compat")
    x = pool.asarray(VALUES)
    assert compat.array_namespace(x, x[0], 1.0, None) is xp
    assert (compat.is_array_api_obj(x), compat.device(x), compat.size(x)) == (True, pool, 24)
    assert (compat.is_numpy_array(x), compat.is_writeable_array(x), compat.is_lazy_array(x)) == (
        False,
        True,
        False,
    )
    with Arena("1 MiB", backend=pool.backend) as other:
        moved = compat.to_device(x, other)
        assert moved.device is other
        assert_equal(moved, VALUES)


EXTRAS = {
    "atleast_nd": lambda extra, x: extra.atleast_nd(x, ndim=4),
    "apply_where": lambda extra, x: extra.apply_where(x > 0.5, x, lambda y: y * 2, fill_value=0.0),
    "cov": lambda extra, x: extra.cov(x),
    "create_diagonal": lambda extra, x: extra.create_diagonal(x[0], offset=1),
    "isclose": lambda extra, x: extra.isclose(x, x[0], atol=0.2),
    "kron": lambda extra, x: extra.kron(x, x[:2]),
    "nunique": lambda extra, x: extra.nunique(x > 0.5),
    "one_hot": lambda extra, x: extra.one_hot(x.argmax(axis=1), 6),
    "pad": lambda extra, x: extra.pad(x, 2, constant_values=3),
    "setdiff1d": lambda extra, x: extra.setdiff1d(x[0], x[0, :2]),
    "sinc": lambda extra, x: extra.sinc(x),
    "at.set": lambda extra, x: extra.at(x, x > 0.5).set(0.0, copy=True),
    "at.add": lambda extra, x: extra.at(x)[1:, 0].add(2.0),
}


@pytest.mark.parametrize("name", EXTRAS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_array_api_extra(pool, name):
    extra = pytest.importorskip("array_api_extra")
    with pool.scope():
        assert_equal(EXTRAS[name](extra, pool.asarray(VALUES)), EXTRAS[name](extra, VALUES.copy()), floor=1)


@pytest.mark.parametrize("module", ["einops", "einops.array_api"])
def test_einops(pool, module):
    einops = pytest.importorskip(module)

    def results(x):
        return [
            einops.rearrange(x, "(a b) c -> b (c a)", a=2),
            einops.rearrange([x, x * 2], "n h w -> h (n w)"),
            einops.reduce(x, "(h 2) (w 3) -> h w", "mean"),
            einops.repeat(x, "h w -> h (w 2) 3"),
            *einops.unpack(*einops.pack([x, x[:, 0]], "h *"), "h *"),
        ]

    assert_equal(results(pool.asarray(VALUES)), results(VALUES))


SCIPY = """
import numpy as np
from scipy import fft, integrate, special, stats
import arena, arena.numpy as xp

calls = [
    lambda x: special.logsumexp(x, axis=1),
    lambda x: special.softmax(x, axis=0),
    lambda x: stats.zscore(x),
    lambda x: stats.skew(x),
    lambda x: stats.gmean(x),
    lambda x: integrate.trapezoid(x),
    lambda x: fft.rfftn(x),
]
values = np.random.default_rng(0).random((4, 6))
if arena.Arena.current().backend == "host":  # where SciPy's compiled code can read the memory
    calls.append(special.erf)
for call in calls:
    result = call(xp.asarray(values))
    assert isinstance(result, arena.Array), type(result)
    np.testing.assert_allclose(result.get(), call(values), atol=1e-12)
"""


def test_scipy(backend):
    pytest.importorskip("scipy", minversion="1.16")
    done = subprocess.run(
        [sys.executable, "-c", SCIPY],
        env=os.environ | {"SCIPY_ARRAY_API": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
