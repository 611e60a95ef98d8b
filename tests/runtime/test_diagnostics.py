"""Reports, traces and debug mode."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from arena import Arena, ArenaExhausted, BufferOverrun, Registration, StaleArrayError
from arena.layout import Layout, Span, WorkArea
from arena.runtime.call import Call
from tests.support import KIB, MIB, random_array


@pytest.fixture
def guarded(backend):
    with Arena(MIB, debug=True) as pool:
        yield pool


def here(offset=0):
    return f"{__file__}:{sys._getframe(1).f_lineno + offset}"


def scribble(pool, address):
    """A stray write, as a user's kernel would make it."""
    pool._allocator.backend.fill_bytes(address, 1, 0, None)


def test_the_report_names_holders_pipelines_and_work_areas(pool):
    frames = [pool.array((512, 512), "float32") for _ in range(3)]
    with (
        Registration(random_array((64, 64), "float32"), arena=pool),
        Call(pool._allocator, None, "fftn") as call,
    ):
        call.scratch(WorkArea.of((KIB,), "uint8"))
        report = pool.report()
    assert f"3 MiB in {len(frames)} x (512, 512) float32" in report.splitlines()[2]
    assert "Registration" in report
    assert "FFT work area of fftn" in report
    assert "(512, 512) float32" in pool._repr_html_()


def test_exhaustion_gives_the_figures_and_the_biggest_holders(backend):
    with Arena(4 * MIB) as pool:
        _holders = pool.array((1024, 768), "float32"), pool.array(KIB, "uint8")
        with pytest.raises(ArenaExhausted) as raised:
            pool.array((512, 512), "float64")
    wanted = [
        "2 MiB",
        "(512, 512) float64",
        "capacity 4 MiB",
        "in use 3 MiB",
        "free range 1023 KiB",
        "(1024, 768)",
    ]
    assert [part for part in wanted if part not in str(raised.value)] == []


def test_a_trace_follows_takes_releases_and_drops(pool, tmp_path, monkeypatch):
    clock = SimpleNamespace(perf_counter=itertools.count(1).__next__)  # so that every step is wide
    monkeypatch.setattr("arena.runtime.timeline.time", clock)
    earlier = pool.array(KIB, "uint8")
    with pool.trace() as trace:
        first, second = pool.array(2 * KIB, "uint8"), pool.array(4 * KIB, "uint8")
        first.release()
        del second, earlier, first
    pool.array(MIB, "uint8")
    times, in_use = trace._curve()
    assert [nbytes // KIB for nbytes in in_use] == [1, 3, 7, 5, 1, 0, 0]
    assert times == sorted(times)
    trace.plot(tmp_path / "trace.png")
    pixels = np.asarray(Image.open(tmp_path / "trace.png").convert("RGB"), int)
    line = pixels[..., 2] - pixels[..., 0] > 60  # all else is grey
    rows = np.flatnonzero(np.diff(line.sum(axis=1) > 30, prepend=False))[::2]
    starts = line[rows].argmax(axis=1)
    # The level stretches, but for the last, which lies on the axis.
    heights = 1 + 6 * (rows[-1] - rows) / (rows[-1] - rows[0])
    np.testing.assert_allclose(heights[np.argsort(starts, stable=True)], [1, 3, 7, 5], atol=0.05)


def test_debug_mode_says_where_arrays_were_taken_and_released(guarded):
    array, taken = guarded.zeros(4, "float32") + 1, here()
    assert taken in guarded.report()
    array.release()
    released = here(-1)
    with pytest.raises(StaleArrayError) as raised:
        array.get()
    assert f"taken at {taken}, was released at {released}" in str(raised.value)


def test_the_environment_turns_debug_mode_on(backend, monkeypatch):
    monkeypatch.setenv("ARENA_DEBUG", "1")
    assert np.isnan(Arena(MIB).array(4, "float64").get()).all()


def test_fresh_and_returned_blocks_are_poisoned(guarded):
    array = guarded.array(100, "float32")
    assert array.ptr % 256 == 0
    assert np.isnan(array.get()).all()
    span = Span(array.fill(1).ptr, Layout.of((100,), "float32"))
    array.release()
    with Call(guarded._allocator, None, "test") as call:
        assert np.isnan(call.get(span)).all()
    assert guarded.array(guarded.stats().largest_free, "uint8").nbytes == MIB - 512


@pytest.mark.parametrize(
    ("offset", "side"), [(-1, "before the start"), (100, "past the end"), (355, "past the end")]
)
def test_an_overrun_is_raised_once_at_release(guarded, offset, side):
    array, taken = guarded.array(25, "float32"), here()
    scribble(guarded, array.ptr + offset)
    with pytest.raises(BufferOverrun, match=side) as raised:
        array.release()
    assert f"(25,) float32, taken at {taken}" in str(raised.value)
    array.release()
    assert guarded.stats().in_use == 0


@pytest.mark.parametrize("dropped", [False, True])
@pytest.mark.parametrize("check", ["stats", "close"])
def test_other_overruns_are_raised_by_stats_or_close(guarded, check, dropped):
    arrays = [guarded.array(25, "float32")]
    scribble(guarded, arrays[0].ptr + 100)
    if dropped:
        arrays.clear()
        guarded.array(25, "float32")
    with pytest.raises(BufferOverrun, match=r"\(25,\) float32"):
        getattr(guarded, check)()
    getattr(guarded, check)()


def test_a_scope_frees_everything_before_it_raises(guarded):
    scope = guarded.scope()
    scope.__enter__()
    arrays = [guarded.array(8, "uint8") for _ in range(5)]
    scribble(guarded, arrays[2].ptr + 8)
    with pytest.raises(BufferOverrun):
        scope.__exit__(None, None, None)
    assert guarded.stats().in_use == 0
