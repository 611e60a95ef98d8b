"""Two real workers on loopback."""

import errno
import gc
import io
import itertools
import logging
import os
import signal
import socket
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest

import arena
import arena.dask
from arena.cli import main
from arena.io import open_stack
from arena.io.atomic import joining
from arena.io.writers import StackWriter
from tests.cli.test_process import start
from tests.io.samples import frames, save_pictures

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

STACK = (frames(40) + np.random.default_rng(0).normal(0, 2, (40, 72, 96))).astype("uint16")
STACK[5] = 0
VOLUMES = np.stack([frames(4, shape=(32, 32), seed=seed) for seed in range(16)], axis=1)


@contextmanager
def two_workers(**options):
    options |= {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # It serves HTTP even without one.
    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    # It may take the reference from a worker near the end of a job, which would then prepare it again.
    quiet["distributed.scheduler.active-memory-manager.start"] = False
    with dask.config.set(quiet), distributed.LocalCluster(n_workers=2, protocol="tcp", **options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client():
    with two_workers() as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def threads():
    """A scheduler's address. Its workers get their tasks over TCP too, but share this process's programs."""
    with two_workers(processes=False) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(autouse=True)
def _short_chunks(monkeypatch):
    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 10)


@pytest.fixture(scope="module")
def expected():
    return arena.register(STACK[0], STACK)


def assert_same(offsets, expected):
    for name, column in asdict(expected).items():
        np.testing.assert_allclose(getattr(offsets, name), column, rtol=1e-4, atol=1e-4, strict=True)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_a_dask_array_gives_the_offsets_of_one_process(client, expected):
    stack = da.from_array(STACK, chunks=(10, 40, 50))
    assert_same(arena.dask.register(stack[0], stack), expected)


def test_workers_read_a_stack_themselves(client, expected, tmp_path, monkeypatch):
    save_pictures(tmp_path, STACK)
    with open_stack(tmp_path) as stack:
        monkeypatch.setattr(type(stack), "_read", None)
        assert_same(arena.dask.register(STACK[0], stack), expected)


def test_workers_keep_a_stacks_axes(client, expected, tmp_path):
    np.save(tmp_path / "a.npy", STACK.transpose(1, 2, 0))
    with open_stack(tmp_path / "a.npy", axes="YXT") as stack:
        assert_same(arena.dask.register(STACK[0], stack), expected)


def test_each_worker_prepares_the_reference_once_and_frees_it(client):
    def count_registrations():
        import arena.dask

        def counting(*arguments, **options):
            arena.dask.made += 1
            return arena.Registration(*arguments, **options)

        gc.disable()
        arena.dask.made, arena.dask.Registration = 0, counting

    def slowly(block):
        time.sleep(0.05)
        return block

    client.run(count_registrations)
    arena.dask.register(STACK[0], da.from_array(STACK, chunks=(2, -1, -1)).map_blocks(slowly))
    assert list(client.run(lambda: arena.dask.made).values()) == [1, 1]
    assert eventually(lambda: not any(client.run(lambda: arena.Arena.current().stats().in_use).values()))
    client.run(gc.enable)


def test_options_reach_the_workers(threads):
    options = {"method": "fast", "max_shift": 3, "mask": STACK[0] > 30, "despike": True}
    with distributed.Client(threads):
        offsets = arena.dask.register(STACK[0], da.from_array(STACK[:12], chunks=(6, -1, -1)), **options)
    assert_same(offsets, arena.register(STACK[0], STACK[:12], **options))


@pytest.mark.parametrize("index", [3, np.s_[:0]], ids=["one frame", "no frames"])
def test_the_shapes_of_one_process(client, index):
    offsets = arena.dask.register(STACK[0], da.from_array(STACK, chunks=50)[index])
    assert_same(offsets, arena.register(STACK[0], STACK[index]))


def test_bad_arguments(client):
    stack = da.from_array(STACK[:4])
    with pytest.raises(ValueError, match=r"\(4, 72, 96\).*\(10, 96\)"):
        arena.dask.register(STACK[0, :10], stack)
    with pytest.raises(TypeError, match="from_array"):
        arena.dask.register(STACK[0], STACK)
    with pytest.raises(ValueError, match="best"):
        arena.dask.register(STACK[0], stack, method="best")
    with arena.Arena("16 MiB") as pool, pytest.raises(ValueError, match="leave arena= out"):
        arena.dask.register(STACK[0], stack, arena=pool)


def test_dasks_threads_may_share_a_given_arena(expected):
    with dask.config.set(scheduler="threads"), arena.Arena("32 MiB") as pool:
        assert_same(arena.dask.register(STACK[0], da.from_array(STACK, chunks=50), arena=pool), expected)
        assert pool.stats().peak > 0
        assert pool.stats().in_use == 0


@pytest.mark.parametrize("flags", [[], ["--reference", "mean", "--aligned", "out.npy", "--memory", "32MiB"]])
def test_the_command_gives_the_same_outputs(client, backend, tmp_path, monkeypatch, capsys, flags):
    monkeypatch.chdir(tmp_path)
    np.save("stack.npy", STACK)

    def outputs(*more):
        assert main(["register", "stack.npy", "-o", "shifts.csv", "--backend", backend, *flags, *more]) == 0
        return np.loadtxt("shifts.csv", delimiter=",", skiprows=1), np.load("out.npy") if flags else 0

    address = client.scheduler.address
    for remote, local in zip(outputs("--scheduler", address), outputs(), strict=True):
        np.testing.assert_allclose(remote, local, rtol=1e-3, atol=2e-4)
    assert f"on {address}, 1 invalid (frame 5)" in capsys.readouterr().err


@pytest.fixture
def outputs(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder of inputs, and gives the table, the notes and the files named `out`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 2)
    np.save("stack.npy", STACK[:4])
    np.save("long.npy", STACK[:20])
    np.save("dark.npy", frames(1, seed=1)[0] // 20)
    np.save("volumes.npy", VOLUMES)
    np.save("planes.npy", np.stack([STACK[:4], STACK[:4] // 2]))
    with h5py.File("scan.nx", "w") as file:
        file["entry/instrument/detector/data"] = [np.load("dark.npy"), *STACK[:3]]
        file["entry/instrument/detector/image_key"] = [2, 0, 0, 0]

    def run(flags, *more):
        assert main(["register", *flags.split(), *more]) == 0
        table, said = capsys.readouterr()
        files = {path.name: path.read_bytes() for path in Path().glob("out.*")}
        for name in files:
            os.unlink(name)
        assert not list(Path().glob(".*.partial"))
        return table, said.splitlines()[:-1], files

    # The command shows what libraries log, and here that would include the scheduler's and workers' own.
    logging.disable()
    yield run
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize(
    "flags",
    [
        "scan.nx --motion rigid --dark scan.nx --aligned out.npy",
        "stack.npy --field 32 --aligned out.tif",
        "volumes.npy --depth volume --aligned out.tif",
        "planes.npy --axes CTYX --channel 1 --all-planes --aligned out.h5",
        "long.npy --aligned out.npy --dtype int8 --plot out.png",
    ],
)
def test_workers_measure_align_and_write_the_same_files(threads, outputs, monkeypatch, flags):
    monkeypatch.setattr("arena.cli.outputs.draw", means_as_bytes)
    expected = outputs(flags)
    monkeypatch.setattr("arena.cli.register._Run._own_pool", None)
    table, notes, files = outputs(flags, "--scheduler", threads)
    assert (table, notes, files.keys()) == (expected[0], expected[1], expected[2].keys())
    for name, content in files.items():
        if name.endswith(".h5"):  # It has the time of writing.
            ours, theirs = (h5py.File(io.BytesIO(each))["data"] for each in (content, expected[2][name]))
            np.testing.assert_equal((ours[:], dict(ours.attrs)), (theirs[:], dict(theirs.attrs)))
        elif name.endswith(".png"):
            np.testing.assert_allclose(*(np.frombuffer(each) for each in (content, expected[2][name])), 1e-6)
        else:
            assert content == expected[2][name]


def means_as_bytes(kind, name, offsets, means, most_bent):
    return np.array([mean.image() for mean in means.pairs[0]], float).tobytes()


def test_the_command_writes_what_a_worker_cannot(threads, outputs, monkeypatch):
    expected, elsewhere = outputs("long.npy --aligned out.tif"), itertools.cycle(["", "-elsewhere"])
    monkeypatch.setattr("arena.cli.shares.joining", lambda name, path: joining(name, path + next(elsewhere)))
    table, (*_, note), files = outputs("long.npy --aligned out.tif", "--scheduler", threads)
    assert (table, files) == (expected[0], expected[2])
    assert note == "arena: a worker cannot write beside out.tif, so this machine aligned its frames"
    assert not list(Path().glob(".*-elsewhere"))


@pytest.mark.parametrize("failing", ["write", "fsync"])
def test_a_full_disk_on_a_worker(threads, outputs, monkeypatch, capsys, failing):
    def filling(name, path):
        if failing == "fsync":
            monkeypatch.setattr(os, "fsync", refuse)
        return joining(name, "/dev/full" if failing == "write" else path)

    def refuse(descriptor):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if failing == "write" and sys.platform != "linux":
        pytest.skip("uses Linux's /dev/full")
    Path("out.npy").write_text("earlier")
    monkeypatch.setattr("arena.cli.shares.joining", filling)
    assert main(["register", "stack.npy", "--aligned", "out.npy", "--scheduler", threads]) == 2
    assert capsys.readouterr() == ("", "arena: error: cannot write out.npy: No space left on device\n")
    assert Path("out.npy").read_text() == "earlier"
    assert not list(Path().glob(".*.partial"))


def test_workers_that_outlive_a_killed_command_leave_the_earlier_file(threads, outputs, monkeypatch):
    write, ended = StackWriter.write, threading.Event()

    def kill_and_write(writer, *arguments):
        if Path(writer.temporary).parent != Path.cwd():  # an earlier test's failed job may still be running
            return
        process.kill()
        process.wait()
        write(writer, *arguments)
        ended.set()

    Path("out.npy").write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr(StackWriter, "write", kill_and_write)
        with start("stack.npy", "--aligned", "out.npy", "--scheduler", threads) as process:
            assert ended.wait(120)
    assert Path("out.npy").read_text() == "earlier"
    assert list(Path().glob(".*.partial"))
    assert outputs("stack.npy --aligned out.npy", "--scheduler", threads)[2]["out.npy"] != b"earlier"


def test_a_dask_array_of_volumes():
    volumes = da.from_array(VOLUMES, chunks=(2, 5, 9, 9))
    with dask.config.set(scheduler="sync"):
        offsets = arena.dask.register(VOLUMES[0], volumes)
        aligned = arena.dask.align(VOLUMES[0], volumes, dtype="uint16").compute()
    assert_same(offsets, arena.register(VOLUMES[0], VOLUMES))
    with arena.Registration(VOLUMES[0]) as registration:
        np.testing.assert_allclose(aligned, registration.align(VOLUMES, out=np.empty_like(VOLUMES)), atol=1)


def test_workers_align_a_stack_when_it_is_computed(client, expected, tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", STACK)
    with open_stack(tmp_path / "a.npy") as stack, arena.Registration(STACK[0]) as registration:
        monkeypatch.setattr(type(stack), "_read", None)
        aligned = arena.dask.align(STACK[0], stack, dtype="uint16")
        assert (aligned.shape, aligned.dtype, aligned.numblocks) == (STACK.shape, "uint16", (4, 1, 1))
        wanted = registration.align(STACK, expected, out=np.empty_like(STACK))
        np.testing.assert_allclose(aligned.compute(), wanted, atol=1, strict=True)


@pytest.mark.parametrize(
    ("index", "offsets", "how", "options"),
    [
        (np.s_[:4], None, {}, {"motion": "rigid", "dark": STACK[9] // 20}),
        (np.s_[:4], "measured", {}, {"motion": "rigid", "dark": STACK[9] // 20}),
        (np.s_[:4], [[0, 1], [2, 3], [-4, 5], [6, -7]], {"interpolation": "nearest"}, {}),
        (np.s_[:4], [2.5, -1], {"interpolation": "linear"}, {"flat": STACK[9] + 1}),
        (1, [[2, -1]], {"interpolation": "nearest"}, {}),
        (np.s_[:0], None, {}, {}),
    ],
    ids=["measured", "given", "a table", "one shift", "one frame", "no frames"],
)
def test_align_gives_the_frames_of_one_process(threads, index, offsets, how, options):
    stack = da.from_array(STACK, chunks=(2, 40, 50))[index]
    with arena.Registration(STACK[0], **options) as registration, distributed.Client(threads):
        offsets = registration.measure(STACK[index]) if offsets == "measured" else offsets
        aligned = arena.dask.align(STACK[0], stack, offsets, **how, **options)
        wanted = registration.align(STACK[index], offsets, **how)
        assert aligned.dtype == wanted.dtype
        np.testing.assert_allclose(aligned.compute(), wanted, rtol=1e-4, atol=1e-2, strict=True)
        np.testing.assert_allclose(aligned[3:].compute(), wanted[3:], rtol=1e-4, atol=1e-2)


def test_an_aligned_array_reads_only_what_is_asked_for_and_holds_no_memory():
    def watched(block, block_id=None):
        read.append(block_id[0])
        return block

    read, stack = [], da.from_array(STACK, chunks=(2, -1, -1)).map_blocks(watched, meta=STACK[:0])
    with dask.config.set(scheduler="sync"), arena.Arena("32 MiB") as pool:
        aligned = arena.dask.align(STACK[0], stack, interpolation="nearest", arena=pool)
        assert (read, pool.stats().peak) == ([], 0)
        aligned[6:8].compute()
        gc.collect()
        assert (read, pool.stats().in_use) == ([3], 0)
        assert pool.stats().peak > 0


def test_align_refuses_bad_arguments_before_anything_is_computed():
    stack = da.from_array(STACK[:4])
    for error, cause, given, options in [
        (ValueError, "hold 3 shifts, but there are 4", (stack, np.zeros((3, 2))), {}),
        (ValueError, "frame 0 is not finite", (stack, [0, np.nan]), {}),
        (ValueError, "compute_chunk_sizes", (stack[stack[:, 0, 0] > 0], np.zeros((4, 2))), {}),
        (ValueError, "do not match", (stack[:, :10],), {}),
        (ValueError, "interpolation is", (stack,), {"interpolation": "sinc"}),
        (ValueError, "best", (stack,), {"method": "best"}),
        (ValueError, "flat has shape", (stack,), {"flat": stack}),
        (TypeError, "no option out", (stack,), {"out": STACK[:4]}),
        (TypeError, "real pixels", (stack * 1j,), {}),
        (TypeError, "U3", (stack,), {"dtype": "U3"}),
        (TypeError, "from_array, or use arena.Registration.align", (STACK,), {}),
    ]:
        with pytest.raises(error, match=cause):
            arena.dask.align(STACK[0], *given, **options)


def test_a_workers_refusal_reaches_the_command(client, tmp_path, capsys):
    np.save(path := str(tmp_path / "stack.npy"), STACK[:2])
    assert main(["register", path, "--scheduler", client.scheduler.address, "--memory", "10kB"]) == 2
    assert "give --memory" in capsys.readouterr().err.splitlines()[-1]


def test_the_command_without_a_scheduler_at_the_address(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("arena.cli.cluster._PATIENCE_SECONDS", 0.3)
    np.save(tmp_path / "stack.npy", STACK[:2])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert main(["register", str(tmp_path / "stack.npy"), "--scheduler", address]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"cannot reach a Dask scheduler at {address}" in line


# These come last, so that no other test waits for a new worker to compile.
def test_a_worker_killed_while_it_writes(client, outputs, monkeypatch, tmp_path):
    def die_once():
        def write(writer, file, first, frames, usual=StackWriter.write):
            if first == 10 and not (tmp_path / "died").exists():
                usual(writer, file, first, frames[:1] + 1)
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            usual(writer, file, first, frames)

        StackWriter.write = write

    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 10)
    client.run(die_once)
    flags = "long.npy --aligned out.ome.tif"
    # The notes differ, since the scheduler is in this process and logs the death.
    assert outputs(flags, "--scheduler", client.scheduler.address)[::2] == outputs(flags)[::2]
    assert (tmp_path / "died").exists()
    client.wait_for_workers(2, timeout=60)


def test_a_worker_killed_partway(client, expected, tmp_path):
    def die_once(block, block_id=None):
        if block_id[0] == 10 and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    workers = client.run(os.getpid).values()
    stack = da.from_array(STACK, chunks=(2, -1, -1)).map_blocks(die_once, meta=STACK[:0])
    assert_same(arena.dask.register(STACK[0], stack), expected)
    assert int((tmp_path / "died").read_text()) in workers
    client.wait_for_workers(2, timeout=60)
