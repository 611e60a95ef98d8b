"""What holds for any shape, dtype and options."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arena import Registration, build_reference
from tests.registration.scenes import METHODS, assert_alike, noise

SIDES = st.sampled_from([1, 2, 3, 4, 5, 9, 16, 31, 40])


@pytest.mark.parametrize("backend", ["host"])  # a GPU would compile new kernels for most examples
@settings(max_examples=15)
@given(
    shape=st.tuples(SIDES, SIDES),
    dtype=st.sampled_from(["uint8", "float32", "float64"]),
    method=st.sampled_from(METHODS),
    subpixel=st.booleans(),
    limit=st.sampled_from([None, 0, 1.5, (3, 0)]),
    holes=st.sampled_from([0, 0.05, 0.6]),
    masked=st.booleans(),
    despike=st.booleans(),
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
