"""What holds for any shape, dtype and options."""

import numpy as np
import pytest

from arena import Registration, build_reference
from tests.registration.scenes import assert_alike, noise


@pytest.mark.parametrize("backend", ["host"])  # a GPU would compile new kernels for each case
@pytest.mark.parametrize(
    ("shape", "dtype", "method", "subpixel", "limit", "holes", "masked", "despike"),
    [
        ((1, 9), "float32", "precise", True, None, 0.05, False, True),
        ((5, 2), "uint8", "fast", True, 0, 0, True, False),
        ((3, 16), "float64", "phase", True, 1.5, 0.6, False, False),
        ((31, 4), "float32", "precise", False, (3, 0), 0.6, True, False),
        ((16, 40), "float64", "fast", False, None, 0.05, True, True),
    ],
)
def test_results_are_finite_bounded_and_independent(
    pool, shape, dtype, method, subpixel, limit, holes, masked, despike
):
    rng = np.random.default_rng(0)
    scene = 100 + 20 * noise(shape)
    frames = np.array([scene, np.roll(scene, 1, 1), 0 * scene, 100 + 20 * noise(shape, 1)]).astype(dtype)
    if frames.dtype.kind == "f":
        frames[rng.random(frames.shape) < holes] = np.nan
    mask = np.tri(*shape) if masked else None
    options = {"method": method, "subpixel": subpixel, "max_shift": limit, "mask": mask, "despike": despike}

    with Registration(frames[0], arena=pool, **options) as registration:
        found = registration.measure(frames)
        assert (
            abs(found.shift) <= np.minimum(np.array(shape) // 2, np.inf if limit is None else limit)
        ).all()
        assert (found.sigma > 0).all()
        assert ((found.score >= 0) & (found.score <= 1)).all()
        assert not found.valid[2]
        assert_alike(found, registration.measure(frames[1]), 1, tolerance=1e-3)
        assert np.isfinite(registration.align(frames, found)).all()
    assert np.isfinite(build_reference(frames, rounds=2, arena=pool, **options)).all()
    assert pool.stats().in_use == 0
