"""A stack gives the right frames after Ctrl-C, after a fork, and to many threads."""

import gc
import multiprocessing
import os
import threading
import time

import h5py
import numpy as np
import psutil
import pytest
import tifffile

from arena.io import open_stack
from arena.io import stack as stacks
from arena.io.threads import _settle_all
from tests.interrupts import at_every_line, at_random
from tests.io.samples import frames, save_pictures
from tests.support import on_threads, run_silently

INTERRUPTS = int(os.environ.get("ARENA_INTERRUPTS", 20))
MOVIE = frames(12, shape=(24, 32))
PATIENCE = 30
KINDS = ["tif", "h5", "fits", "fits.gz", "npy", "npz", "zarr", "folder", "decoded side by side"]

# An interrupt just after `open` leaves the file to its own finalizer.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def stack(request, tmp_path, monkeypatch):
    kind, path = request.param, tmp_path / f"a.{request.param}"
    if kind == "tif":
        for frame in MOVIE:
            tifffile.imwrite(path, frame, append=True, metadata=None)
    elif kind == "h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("data", data=MOVIE, compression="gzip")
    elif kind.startswith("fits"):
        pytest.importorskip("astropy.io.fits").writeto(path, MOVIE)
    elif kind == "zarr":
        pytest.importorskip("zarr").save_array(path, MOVIE)
    elif kind in ("npy", "npz"):
        (np.save if kind == "npy" else np.savez_compressed)(path, MOVIE)
    else:
        save_pictures(path, MOVIE)
        if kind != "folder":
            monkeypatch.setattr(stacks, "_FEWEST_PIXELS_FOR_THREADS", 1)
    with open_stack(path) as opened:
        yield opened


def read(stack):
    """By a number, by a list, by slices that are read ahead, and by iterating."""
    walk = iter(stack)
    parts = [stack[9][None], stack[[11]], stack[:2], stack[2:4], stack[4:6], [next(walk), next(walk)]]
    assert np.array_equal(np.concatenate(parts), MOVIE[[9, 11, 0, 1, 2, 3, 4, 5, 0, 1]])


def assert_usable(stack, place):
    """Frames 6 and 7 may be waiting, read ahead."""
    found = [stack[6:8]]
    other = threading.Thread(target=lambda: found.append(stack[8:10]), daemon=True)
    other.start()
    other.join(PATIENCE)
    assert np.array_equal(np.concatenate(found), MOVIE[6:10]), place


def files_open_in(folder):
    """A thread that was opening one when the interrupt came may need a moment to drop it."""
    for _ in range(100):
        gc.collect()
        if not (
            found := [
                each.path for each in psutil.Process().open_files() if each.path.startswith(str(folder))
            ]
        ):
            break
        time.sleep(0.05)
    return found


@pytest.mark.parametrize("stack", ["tif", "h5", "fits", "npy", "decoded side by side"], indirect=True)
def test_an_interrupt_at_every_line(stack, tmp_path):
    count = 0
    for place in at_every_line(lambda: read(stack)):
        assert_usable(stack, place)
        count += 1
    assert count > 100
    stack.close()
    assert files_open_in(tmp_path) == []


@pytest.mark.parametrize("stack", KINDS, indirect=True)
def test_interrupts_at_random(stack, tmp_path):
    for number in at_random(lambda: read(stack), INTERRUPTS):
        assert_usable(stack, number)
    stack.close()
    assert files_open_in(tmp_path) == []


def read_shuffled(stack, seed):
    for number in np.random.default_rng(seed).integers(0, len(MOVIE), 25):
        assert np.array_equal(stack[number], MOVIE[number])
    assert np.array_equal(list(stack), MOVIE)


@pytest.mark.parametrize("stack", KINDS, indirect=True)
def test_threads_read_at_once(stack):
    on_threads(lambda seed: read_shuffled(stack, seed), 4)
    assert np.array_equal(stack[:], MOVIE)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("stack", KINDS, indirect=True)
def test_forked_workers_and_their_parent(stack, tmp_path):
    def work(seed):
        assert np.array_equal(stack[8:12], MOVIE[8:12])
        read_shuffled(stack, seed)
        stack.close()

    def positions():
        files = psutil.Process().open_files()
        return [getattr(file, "position", 0) for file in files if file.path.startswith(str(tmp_path))]

    assert np.array_equal([stack[:4], stack[4:8]], [MOVIE[:4], MOVIE[4:8]])
    _settle_all()
    before = positions()
    workers = [multiprocessing.get_context("fork").Process(target=work, args=(seed,)) for seed in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(PATIENCE)
    statuses = [worker.exitcode for worker in workers]
    for worker in workers:
        worker.kill()
    assert (statuses, positions()) == ([0] * 4, before)
    read_shuffled(stack, 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_and_the_exit_wait_for_a_read_ahead():
    printed = run_silently(
        """
        import io, os, threading, time
        from arena.io.threads import Attempt

        Attempt(int).settle()
        import h5py  # It takes its lock before a fork.

        def read():
            time.sleep(0.1)
            with h5py.File(io.BytesIO(), "w"):
                print("read", flush=True)

        def start():
            started = threading.Event()
            attempt = Attempt(lambda: (started.set(), read()))
            started.wait()
            return attempt

        attempt = start()
        if not os.fork():
            print("forked", flush=True)
            os._exit(0)
        os.wait()
        attempt = start()
    """,
        PYTHONWARNINGS="ignore",
    )
    assert printed.split() == ["read", "forked", "read"]
