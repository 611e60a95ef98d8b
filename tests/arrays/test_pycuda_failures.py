"""The five ways in which PyCUDA programs lose memory, each with an explicit arena and with the shared one."""

import contextlib
import threading

import numpy as np
import pytest

from arena import Arena, ArenaExhausted, correlate, fft
from tests.support import GIB, MIB, assert_matches, driver_free, no_collector, on_threads, random_array

pytestmark = pytest.mark.alone

# The driver hands out its own small allocations in pages of this size.
SLACK = 2 * MIB


@pytest.fixture(params=["explicit", "shared"])
def make(request, backend, monkeypatch):
    """Gives an arena of at most this many bytes, and the options with which a call reaches it."""

    def make(limit):
        if request.param == "explicit":
            pool = stack.enter_context(Arena(limit))
            return pool, {"arena": pool}
        Arena.current().close()
        monkeypatch.setenv("ARENA_LIMIT", str(limit))
        return stack.enter_context(Arena.current()), {}

    with contextlib.ExitStack() as stack:
        yield make


def footprint(pool):
    """Rises and falls with the memory taken: by the driver's figure on the GPU."""
    return -driver_free(pool) if pool.backend == "cuda" else pool.stats().capacity


def test_1_arrays_dropped_on_another_thread_come_back(make, capfd):
    pool, _ = make(1280 * MIB)
    start = footprint(pool)
    (arrays,) = on_threads(lambda _: [pool.array(64 * MIB, "uint8") for _ in range(20)])
    on_threads(lambda _: arrays.clear())
    assert pool.stats().in_use == 0
    pool.trim()
    assert footprint(pool) <= start + SLACK
    assert capfd.readouterr().err == ""


def test_2_arrays_in_cycles_never_pass_the_limit(make):
    pool, _ = make(256 * MIB)
    start, highest = footprint(pool) - pool.stats().capacity, []
    with no_collector():
        for _ in range(30):
            frame = {"image": pool.array(64 * MIB, "uint8")}
            frame["self"] = frame
            highest.append(footprint(pool))
    assert max(highest) - start <= 256 * MIB + SLACK


def test_2_the_unlimited_shared_arena_collects_before_it_grows(backend):
    Arena.current().close()
    with Arena.current() as pool, no_collector():
        for _ in range(30):
            frame = {"image": pool.array(64 * MIB, "uint8")}
            frame["self"] = frame
        assert pool.stats().capacity <= 256 * MIB


def test_3_an_arena_for_each_request_stays_flat(make):
    image, levels = random_array((256, 256), "float32"), []

    def request(_):
        pool, options = make(64 * MIB)
        with pool:
            return correlate(image, image, mode="circular", **options)[0, 0]

    with Arena(MIB) as gauge:
        for _ in range(10):
            assert on_threads(request) == pytest.approx([(image**2).sum()], rel=1e-4)
            levels.append(footprint(gauge))
    assert max(levels) <= levels[0] + SLACK


def test_4_fifty_threads_share_room_for_one(make, backend):
    shape = (2001, 1001) if backend == "cuda" else (501, 251)
    first, second = (random_array(shape, "float64", seed) for seed in (0, 1))
    with Arena(512 * MIB) as roomy:
        expected = correlate(first, second, mode="circular", arena=roomy)
        pool, options = make(roomy.stats().peak)
    assert_matches(
        expected, np.fft.irfft2(np.fft.rfft2(first) * np.fft.rfft2(second).conj(), first.shape), 50
    )
    together = threading.Barrier(50)

    def work(_):
        together.wait()
        return np.array_equal(correlate(first, second, mode="circular", **options), expected)

    correlate(first, second, mode="circular", **options)
    start = footprint(pool)
    assert on_threads(work, 50) == [True] * 50
    assert footprint(pool) <= start + SLACK
    assert pool.stats().in_use == 0


def test_5_releasing_one_large_array_makes_room_for_the_next(make):
    pool, _ = make(5 * GIB)
    first = pool.array((1000, 1000, 1000), "float32")
    start = footprint(pool)
    with pytest.raises(ArenaExhausted, match=r"1 x \(1000, 1000, 1000\) float32"):
        pool.array((500, 1000, 1000), "float64")
    first.release()
    for dtype in ("float64", "complex64"):
        with pool.scratch((500, 1000, 1000), dtype):
            assert footprint(pool) <= start + SLACK


def test_ten_thousand_rounds_take_nothing_after_the_first(pool):
    image = pool.asarray(random_array((32, 30), "float32"))

    def level_after(rounds):
        for _ in range(rounds):
            with pool.scratch(image.shape, "complex64") as scratch:
                scratch.set(image)
                correlate(fft.fftn(scratch, inplace=True), image, mode="circular")
        return pool.stats().reservations, pool.stats().in_use, footprint(pool)

    assert level_after(1) == level_after(10_000)
