"""Reading ahead, and reading several files at once."""

import gc
import threading
import weakref
from functools import partial

import h5py
import numpy as np
import pytest

from arena import Registration
from arena.io import open_stack
from arena.io.buffers import Buffers
from arena.io.chunks import Feed, ReadAhead, runs
from tests.io.samples import COLUMNS, ROWS, assert_reads, cut, drift, frames, refusal, save_pictures


def test_the_next_run_is_read_before_it_is_asked_for():
    read, third_is_read = [], threading.Event()

    def reader(wanted):
        read.append(wanted)
        if wanted.start == 4:
            third_is_read.set()
        return np.array(wanted)

    ahead = ReadAhead()
    ahead.get(range(2), 5, reader)
    assert read == [range(2)]
    ahead.get(range(2, 4), 5, reader)
    assert third_is_read.wait(30)
    assert ahead.get(range(4, 5), 5, reader).tolist() == [4]
    assert read == [range(2), range(2, 4), range(4, 5)]


def test_reading_ahead_never_changes_what_is_read(tmp_path):
    stack = frames(20)
    np.save(tmp_path / "a.npy", stack)
    with open_stack(tmp_path / "a.npy") as opened:
        for start, stop in [(0, 3), (3, 6), (6, 9), (9, 11), (11, 13), (4, 6), (13, 15), (15, 19), (19, 30)]:
            np.testing.assert_array_equal(opened[start:stop], stack[start:stop])


def test_a_fault_ahead_shows_only_when_its_frame_is_asked_for(tmp_path):
    cut(save_pictures(tmp_path, frames())[4], 600)
    with open_stack(tmp_path) as stack:
        np.testing.assert_array_equal([stack[:2], stack[2:4]], frames()[:4].reshape(2, 2, ROWS, COLUMNS))
        with pytest.raises(ValueError, match=r"im_4\.png is truncated"):
            stack[4:]


def test_large_frames_in_separate_files(tmp_path):
    stack = frames(7, shape=(256, 260))
    paths = save_pictures(tmp_path, stack)
    assert_reads(tmp_path, stack)
    for path in paths[3:]:
        cut(path, 600)
    assert "im_3.png is truncated" in refusal(tmp_path)


def test_frames_compressed_together_are_read_together(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", data=frames(100), chunks=(50, 8, 8), compression="gzip")
    with open_stack(tmp_path / "a.h5") as stack:
        assert stack._chunk_length % 50 == 0


def test_a_dropped_stack_closes_its_file_without_the_collector(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = frames()
    gc.disable()
    try:
        stack = open_stack(tmp_path / "a.h5")
        np.testing.assert_array_equal(stack[:], frames())
        alive = weakref.ref(stack)
        del stack
        assert alive() is None
        h5py.File(tmp_path / "a.h5", "w").close()  # HDF5 refuses this while the file is open.
    finally:
        gc.enable()


def test_a_buffer_is_lent_again_only_when_no_view_of_it_is_left():
    made = []

    def allocate(layout):
        made.append(np.empty(layout.shape, layout.dtype))
        return made[-1]

    take = partial(Buffers().empty, (4, 5), np.dtype("u2"), allocate)
    view = take()[1:, ::2].T
    others = [take() for _ in range(5)]
    assert not any(np.shares_memory(view, other) for other in others)
    del view
    assert np.shares_memory(take(), made[0])
    assert len(made) == 3


def test_a_feed_reads_long_runs_once_and_single_frames_alone():
    read = []
    feed = Feed(lambda wanted: read.append(wanted) or np.array(wanted), range(2, 15), 5)
    assert [number for run in runs(range(2, 15), 3) for number in feed[run]] == list(range(2, 15))
    assert feed[4:5].tolist() == [4]
    assert read == [range(2, 8), range(8, 14), range(14, 15), range(4, 5)]


@pytest.mark.parametrize("length", [3, 8, 11])
def test_a_feed_reads_the_parts_of_longer_runs_once(monkeypatch, length):
    """Going back would unpack a compressed file again from its start."""
    monkeypatch.setattr("_thread.start_new_thread", lambda work, arguments: work())
    read = []
    feed = Feed(lambda wanted: read.extend(wanted) or np.array(wanted), range(2, 30), length)
    for part, numbers in (each for run in runs(range(2, 30), 8) for each in feed.parts(run)):
        assert numbers.tolist() == list(range(part.start, part.stop))
        assert len(numbers) <= length
    assert read == list(range(2, 30))


def test_registration_reads_a_stack_into_its_buffers(tmp_path, pool, monkeypatch):
    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 2)
    monkeypatch.setattr("arena.io.chunks._MOST_CHUNKS", 2)
    monkeypatch.setattr("arena.registration.frames.BATCH_BYTES", 1)
    np.save(tmp_path / "a.npy", movie := frames(14, shape=(192, 192)))
    with open_stack(tmp_path / "a.npy") as stack, Registration(movie[0], method="fast", arena=pool) as plain:
        monkeypatch.setattr(type(stack), "__getitem__", None)
        np.testing.assert_allclose(plain.measure(stack).shift, drift(14), atol=0.1)
        aligned = plain.align(stack, drift(14), interpolation="nearest")
        np.testing.assert_array_equal(aligned, plain.align(movie, drift(14), interpolation="nearest"))
