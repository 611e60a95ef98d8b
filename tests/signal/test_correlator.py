from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arena import Arena, ArenaClosed, Correlator, correlate
from tests.signal.cases import assert_fft_close, noise

each_size = pytest.mark.parametrize("shape", [(40, 50), (130, 140)])


def assert_correlates(results, frames, template, mode, pool):
    assert len(results) == len(frames)
    for result, frame in zip(results, frames, strict=True):
        assert_fft_close(
            result, correlate(frame.astype("complex128"), template, mode, arena=pool), frame, template
        )


@pytest.mark.parametrize("mode", ["full", "same", "valid", "circular"])
@pytest.mark.parametrize("shape", [(23,), (9, 14), (4, 5, 6), (130, 140)])
def test_a_frame_or_a_stack_equals_correlate(pool, mode, shape):
    frames, template = noise((3, *shape)), noise(shape if mode == "circular" else (4,) * len(shape), seed=1)
    with Correlator(template, shape, mode, arena=pool) as correlator:
        assert_correlates(correlator(frames), frames, template, mode, pool)
        assert_correlates(correlator(pool.asarray(frames)).get(), frames, template, mode, pool)
        assert_correlates([correlator(frames[1])], frames[1:2], template, mode, pool)
        assert correlator(frames[:0]).shape == (0, *correlator(frames[0]).shape)
    assert pool.stats().in_use == 0


@each_size
def test_frames_choose_the_precision_as_in_correlate(pool, shape):
    template = noise((3, 3))
    with Correlator(pool.asarray(template), shape) as correlator:
        for dtype, expected in [("uint16", "float32"), ("float64", "float64"), ("complex64", "complex64")]:
            frames = noise((2, *shape), dtype)
            results = correlator(pool.asarray(frames)).get()
            assert results.dtype == expected
            assert_correlates(results, frames, template, "full", pool)


@each_size
def test_a_stack_larger_than_the_arena(pool, shape):
    frames, template = noise((23, *shape)), noise((5, 5))
    with Arena(frames.nbytes * 3 // 4, backend=pool.backend) as small:
        results = Correlator(template, shape, "same", arena=small)(frames)
    assert_correlates(results, frames, template, "same", pool)


@each_size
@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_out_may_overlap_the_frames(pool, monkeypatch, shape, on_device, order):
    monkeypatch.setattr("arena.signal.filters.BATCH_BYTES", 1)
    frames, template = noise((4, *shape)), noise((5, 5))
    stack = pool.asarray(frames) if on_device else frames.copy()
    results = Correlator(template, shape, "same", arena=pool)(stack, stack[::order])
    assert_correlates(results.get() if on_device else results, frames, template, "same", pool)


def test_every_non_finite_value_of_a_stack_is_counted_and_the_stack_survives(pool, monkeypatch):
    monkeypatch.setattr("arena.signal.filters.BATCH_BYTES", 1)
    frames = noise((5, 8, 8))
    frames[2, 0, 0] = frames[4, 1, 1] = np.nan
    stack = frames.copy()
    for given, out in ((stack, None), (stack, stack), (pool.asarray(stack), None)):
        with pytest.raises(ValueError, match="frames has 2 non-finite values"):
            Correlator(noise((3, 3)), (8, 8), "same", arena=pool)(given, out)
    np.testing.assert_array_equal(stack, frames)


@each_size
def test_unchecked_nan_stays_in_its_own_frame(pool, shape):
    frames = noise((3, *shape))
    frames[1] = np.nan
    results = Correlator(noise((3, 3)), shape, check_finite=False, arena=pool)(frames)
    assert np.isnan(results).any(axis=(1, 2)).tolist() == [False, True, False]


def test_it_owns_its_template_whatever_a_scope_or_the_caller_does(pool):
    frames, template = noise((2, 8, 8), "float64"), noise((3, 3))
    changed = template.copy()
    with pool.scope():
        correlator = Correlator(changed, (8, 8), arena=pool)
    changed[...] = 0
    assert "Correlator" in pool.report()
    assert_correlates(correlator(frames), frames, template, "full", pool)
    del correlator
    assert pool.stats().in_use == 0


def test_threads_share_one(pool):
    frames, template = noise((16, 20, 20), "float64"), noise((3, 3))
    with Correlator(template, (20, 20), arena=pool) as correlator, ThreadPoolExecutor(8) as threads:
        assert_correlates(list(threads.map(correlator, frames)), frames, template, "full", pool)


def test_bad_use(pool):
    with pytest.raises(ValueError, match="template has 1 non-finite value "):
        Correlator([1, np.inf], 8, arena=pool)
    with pytest.raises(ValueError, match="same number of axes"):
        Correlator([1, 2], (8, 8), arena=pool)
    correlator = Correlator(noise((3, 3)), (8, 8), arena=pool)
    for shape in [(8, 9), (8,), (2, 2, 8, 8), ()]:
        with pytest.raises(ValueError, match=r"takes a frame of shape \(8, 8\)"):
            correlator(np.ones(shape))
    correlator.close()
    correlator.close()
    with pytest.raises(ArenaClosed, match="Correlator is closed"):
        correlator(np.ones((8, 8)))


@pytest.mark.parametrize("shape", [(7, 9), (8, 8)])
def test_batches_that_are_short_or_start_at_odd_addresses(pool, shape):
    frames, template = noise((6, *shape)), noise((3, 3))
    out = pool.zeros((6, *shape), "float32")
    with Correlator(template, shape, "same", arena=pool) as correlator:
        for target in (None, out[1:]):
            results = correlator(pool.asarray(frames)[1:], target)
            assert_correlates(results.get(), frames[1:], template, "same", pool)
    assert not out[0].get().any()
