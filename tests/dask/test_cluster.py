"""Two real workers on loopback."""

import gc
import os
import signal
import socket
import time
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pytest

import arena
import arena.dask
from arena.cli import main
from arena.io import open_stack
from tests.io.samples import frames, save_pictures

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

STACK = (frames(40) + np.random.default_rng(0).normal(0, 2, (40, 72, 96))).astype("uint16")
STACK[5] = 0


@contextmanager
def two_workers(**options):
    options |= {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # It serves HTTP even without one.
    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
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
def test_the_command_gives_the_same_outputs(client, tmp_path, monkeypatch, capsys, flags):
    monkeypatch.chdir(tmp_path)
    np.save("stack.npy", STACK)

    def outputs(*more):
        assert main(["register", "stack.npy", "-o", "shifts.csv", *flags, *more]) == 0
        return np.loadtxt("shifts.csv", delimiter=",", skiprows=1), np.load("out.npy") if flags else 0

    address = client.scheduler.address
    for remote, local in zip(outputs("--scheduler", address), outputs(), strict=True):
        np.testing.assert_allclose(remote, local, rtol=1e-3, atol=2e-4)
    assert f"on {address}, 1 invalid (frame 5)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    ["stack.npy --motion rigid --dark dark.npy", "stack.npy --field 32", "volumes.npy --depth volume"],
)
def test_workers_measure_every_kind_of_motion(threads, tmp_path, monkeypatch, capsys, flags):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 2)
    np.save("stack.npy", STACK[:4])
    np.save("dark.npy", frames(1, seed=1)[0] // 20)
    np.save("volumes.npy", np.stack([frames(4, shape=(32, 32), seed=seed) for seed in range(16)], axis=1))

    def table(*more):
        assert main(["register", *flags.split(), *more]) == 0
        return np.loadtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",")

    np.testing.assert_allclose(table("--scheduler", threads), table(), rtol=1e-3, atol=2e-4)


def test_a_dask_array_of_volumes():
    volumes = np.stack([frames(4, shape=(32, 32), seed=seed) for seed in range(16)], axis=1)
    with dask.config.set(scheduler="sync"):
        offsets = arena.dask.register(volumes[0], da.from_array(volumes, chunks=(2, 5, 9, 9)))
    assert_same(offsets, arena.register(volumes[0], volumes))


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


# Last, so that no other test waits for the new worker to compile.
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
