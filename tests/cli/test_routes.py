"""Every route of the command gives the host's results when its frames lie in the arena, as on a GPU."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from arena.cli import outputs
from arena.cli.source import Source
from arena.runtime.buffer import on_device
from tests.io.samples import frames

COUNT, SHAPE = 12, (72, 96)
BOTH = "--aligned out.npy --plot drift.png"
ROUTES = {
    "table": "in.npy",
    "plot": "in.npy --plot drift.png",
    "both": f"in.npy {BOTH}",
    "dtype": f"in.npy {BOTH} --dtype uint8",
    "holes": f"holes.npy {BOTH} --interpolation nearest",
    "flat": f"in.npy {BOTH} --flat flat.npy",
    "track": f"in.npy {BOTH} --track 1 --reference 4",
    "field": f"in.npy {BOTH} --field 32",
    "motion": f"in.npy {BOTH} --motion rigid",
    "volume": f"deep.tif {BOTH} --depth volume --channel 0",
    "all planes": f"deep.tif {BOTH} --depth max --channel 0 --all-planes",
}
# Each has sums of its own, or a way of its own to them. The host compiles the others' steps slowly.
ON_THE_HOST = ["both", "holes", "flat", "field", "motion", "volume"]


@pytest.fixture
def run(arena, monkeypatch):
    """Gives a command's table, its aligned stack, its means, and whether its runs lay in the arena."""
    movie = frames(COUNT, shape=SHAPE) + np.random.default_rng(0).integers(0, 3, (COUNT, *SHAPE), np.uint16)
    movie[7] = 0
    np.save("in.npy", movie)
    np.save("holes.npy", np.where(np.arange(movie.size).reshape(movie.shape) % 997, movie, np.nan))
    np.save("flat.npy", np.linspace(1, 1.1, movie[0].size).reshape(SHAPE))
    depths = np.stack([frames(4, shape=(32, 40), seed=seed) for seed in range(8)], axis=1)
    tifffile.imwrite("deep.tif", np.stack([depths, depths + 1], 2), imagej=True, metadata={"axes": "TZCYX"})
    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 2)
    monkeypatch.setattr("arena.io.chunks._MOST_CHUNKS", 2)
    means, uploads = [], []

    def draw(kind, name, offsets, comparison, bent):
        means.extend(mean.image() for pair in comparison.pairs for mean in pair)
        return b"picture"

    def uploaded(source, frames, usual=Source._uploaded):
        uploads.append(on_device(data := usual(source, frames)))
        return data

    monkeypatch.setattr(outputs, "draw", draw)
    monkeypatch.setattr(Source, "_uploaded", uploaded)

    def run(flags, backend):
        means.clear()
        uploads.clear()
        Path("out.npy").unlink(missing_ok=True)
        table = arena("register", *flags.split(), "--backend", backend).table
        return table, np.load("out.npy") if "--aligned" in flags else np.zeros(0), list(means), any(uploads)

    return run


def assert_alike(found, expected, pixels, levels):
    """A shift that differs in its last digits may put a few pixels on the other side of a margin."""
    (table, aligned, means, _), (their_table, their_aligned, their_means, _) = found, expected
    valid = their_table["valid"] == 1
    assert valid.mean() > 0.7
    np.testing.assert_array_equal(table["valid"], their_table["valid"])
    for name in {"dz", "dy", "dx", "angle"}.intersection(table.dtype.names):
        np.testing.assert_allclose(table[name][valid], their_table[name][valid], atol=pixels)
    for ours, theirs in zip([aligned, *means], [their_aligned, *their_means], strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        wrong = ~np.isclose(ours, theirs, rtol=1e-5, atol=levels, equal_nan=True)
        assert np.count_nonzero(wrong) <= (1e-3 * wrong.size if pixels else 0)


@pytest.mark.parametrize("route", ON_THE_HOST)
def test_frames_in_the_arena_give_what_frames_in_numpy_do(run, monkeypatch, route):
    expected = run(ROUTES[route], "host")
    monkeypatch.setattr("arena.cli.source._UPLOADING", ("host",))
    found = run(ROUTES[route], "host")
    assert (found[-1], expected[-1]) == (True, False)
    assert_alike(found, expected, 0, 0)


def test_frames_stay_out_of_a_tight_arena(run, monkeypatch, backend):
    expected = run(ROUTES["both"], backend)
    monkeypatch.setattr("arena.cli.source._UPLOADING", (backend,))
    found = run(f"{ROUTES['both']} --memory 3MiB", backend)
    assert not found[-1]
    assert_alike(found, expected, 1e-3, 1)


@pytest.mark.gpu
@pytest.mark.parametrize("route", ROUTES)
def test_the_gpu_gives_what_the_host_does(run, route):
    found = run(ROUTES[route], "cuda")
    assert found[-1]
    assert_alike(found, run(ROUTES[route], "host"), 0.02, 1)


def test_long_runs_of_large_frames_keep_their_order(arena, backend, monkeypatch):
    """They are large enough to go to and from the page-locked buffers directly, and each is used again."""
    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 2)
    monkeypatch.setattr("arena.io.chunks._MOST_CHUNKS", 1)
    movie = frames(15, "float32", (256, 512)) + np.arange(15, dtype=np.float32)[:, None, None]
    np.save("in.npy", movie)
    flags = ["--backend", backend, "--interpolation", "nearest", "--aligned"]
    assert arena("register", "in.npy", "--method", "fast", "-o", "shifts.csv", *flags, "out.npy").status == 0
    assert arena("apply", "shifts.csv", "in.npy", *flags, "again.npy").status == 0
    inner, expected = np.s_[:, 8:-8, 8:-8], movie[0] + np.arange(15)[:, None, None]
    np.testing.assert_array_equal(np.load("out.npy")[inner], expected[inner])
    np.testing.assert_array_equal(np.load("again.npy").reshape(movie.shape)[inner], expected[inner])
