"""Batches, threads and streams: what a registration takes from the arena, and when."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arena import Arena, ArenaExhausted, Registration, build_reference, register
from arena.registration.footprint import bytes_needed
from tests.registration.scenes import Lazy, assert_alike, assert_found, drifting, noise


@pytest.mark.parametrize(
    ("method", "dtype", "shape", "masked"),
    [
        ("precise", "uint8", (128, 128), False),
        ("precise", "float64", (150, 131), True),
        ("fast", "uint8", (128, 128), True),
        ("fast", "float64", (150, 131), False),
        ("phase", "uint8", (150, 131), False),
        ("phase", "float64", (128, 128), True),
    ],
)
def test_the_least_arena_gives_what_a_large_one_gives(pool, backend, method, dtype, shape, masked):
    reference, frames, _ = drifting(5, shape, blur=0.6)
    frames = (frames / 16).astype(dtype)
    options = {"method": method, "mask": np.tri(*shape, 20) if masked else None}
    frames[4] = 100 * noise(shape, 1).clip(0, 2)  # invalid, so that it is tried again
    capacity = bytes_needed(pool, shape, dtype, align=True, still=False, **options)
    with Arena(capacity, backend=backend) as small, Registration(reference, arena=small, **options) as tight:
        found = tight.measure(frames)
        moved = tight.align(frames, found)
    with Registration(reference, arena=pool, **options) as roomy:
        assert_alike(found, roomy.measure(frames))
        np.testing.assert_allclose(moved, roomy.align(frames, found), atol=1e-3)
    with Arena(bytes_needed(pool, shape, dtype, mean=True, still=False, **options), backend=backend) as small:
        assert build_reference(frames[:2], rounds=1, arena=small, **options).shape == shape


def test_a_frame_too_large_for_the_arena(backend):
    with Arena("1 MiB", backend=backend) as small:
        with pytest.raises(ArenaExhausted):
            Registration(noise((512, 512)), arena=small)
        assert small.stats().in_use == 0
        assert_found(register(noise((64, 64)), noise((64, 64)), arena=small), (0, 0))


def test_a_lazy_stack_is_read_once_in_batches_with_flat_memory(backend, monkeypatch):
    reference, frames, shifts = drifting(10)
    monkeypatch.setattr("arena.registration.frames.BATCH_BYTES", 3 * frames[0].nbytes)
    monkeypatch.setattr("arena.registration.translation.stack_passes.RECORDS_AT_ONCE", 8)
    peaks = []
    for repeats in (1, 10):
        lazy = Lazy(np.tile(frames, (repeats, 1, 1)))
        lazy.dtype = frames.dtype
        with Arena("16 MiB", backend=backend) as pool:
            assert_found(register(reference, lazy, method="fast", arena=pool), np.tile(shifts, (repeats, 1)))
            peaks.append(pool.stats().peak)
        assert [index for read in lazy.reads for index in read] == list(range(10 * repeats))
        assert max(map(len, lazy.reads)) == 3
    assert peaks[0] == peaks[1]


def test_a_failing_read_leaves_the_arena_as_it_was(pool, monkeypatch):
    class Failing(Lazy):
        def __getitem__(self, index):
            if index.start:
                raise OSError("the disk has gone")
            return super().__getitem__(index)

    reference, frames, shifts = drifting(6)
    monkeypatch.setattr("arena.registration.frames.BATCH_BYTES", 2 * frames[0].nbytes)
    with Registration(reference, arena=pool) as registration:
        held = pool.stats().in_use
        with pytest.raises(OSError, match="the disk"):
            registration.measure(Failing(frames))
        assert pool.stats().in_use == held
        assert_found(registration.measure(frames), shifts)


def test_fifty_threads_share_an_arena_sized_for_one(pool, backend):
    reference, frames, shifts = drifting(4)
    frames[1, 7, 7] = np.nan
    with Arena(bytes_needed(pool, (64, 64), "float32", mean=True, still=False), backend=backend) as small:

        def work(index):
            if index % 10:
                return register(reference, frames, method="fast", arena=small).shift
            mean = build_reference(frames, rounds=1, method="fast", arena=small)
            return register(mean, frames, arena=small).shift - register(mean, reference, arena=small).shift

        with ThreadPoolExecutor(50) as threads:
            for found in threads.map(work, range(50)):
                np.testing.assert_allclose(found, shifts, atol=0.05)
        assert small.stats().in_use == 0


def test_threads_share_one_registration(pool):
    reference, frames, shifts = drifting(16)
    with Registration(reference, arena=pool) as registration, ThreadPoolExecutor(8) as threads:
        for found, shift in zip(
            threads.map(registration.measure, map(pool.asarray, frames)), shifts, strict=True
        ):
            assert_found(found, shift, 0.01)


def test_a_loop_over_small_device_frames_asks_the_arena_for_nothing(pool):
    reference, frames, shifts = drifting(3)
    on_device = pool.asarray(frames)
    with Registration(reference, arena=pool) as registration:
        before = pool.stats()
        for index, shift in enumerate(shifts):
            assert_found(registration.measure(on_device[index]), shift, 0.01)
        assert pool.stats() == before


def test_a_registration_outlives_a_scope_and_ends_with_its_last_reference(pool):
    reference, frames, shifts = drifting(2)
    gc.disable()
    try:
        with pool.scope():
            registration = Registration(reference, arena=pool)
        assert_found(registration.measure(frames), shifts)
        alive = weakref.ref(registration)
        del registration
        assert alive() is None
        assert pool.stats().in_use == 0
    finally:
        gc.enable()


def test_debug_guards_stay_whole(backend):
    reference, frames, shifts = drifting(2, (45, 51))
    options = {"mask": np.tri(45, 51, 30), "despike": True}
    with Arena("32 MiB", backend=backend, debug=True) as pool:
        with Registration(reference, arena=pool, **options) as registration:
            assert_found(registration.measure(frames), shifts)
            assert np.isfinite(registration.align(frames)).all()
        assert np.isfinite(build_reference(frames, rounds=2, arena=pool, **options)).all()
        assert pool.stats().in_use == 0


def test_each_step_on_a_stream_of_its_own(gpu_pool):
    from pycuda import driver

    reference, frames, shifts = drifting(6)
    with gpu_pool.activate():
        streams = [driver.Stream(1) for _ in range(4)]
    on_device = gpu_pool.asarray(frames, stream=streams[0])
    with Registration(reference, arena=gpu_pool, stream=streams[1]) as registration:
        assert_found(registration.measure(on_device, stream=streams[2]), shifts)
        moved = registration.align(on_device, shifts, stream=streams[3])
        np.testing.assert_allclose(moved.get(), registration.align(frames, shifts), atol=0.01)
    with gpu_pool.activate():
        streams.clear()
