"""`arena register` on files in the page cache, against plain reading, writing and decoding on one thread.

The command runs in this process, after a warm-up. Its time is that beyond the same command on eight frames.
"""

import contextlib
import io
import os
import statistics
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import arena
from arena.cli import main
from benchmarks.speed.harness import Result, Work, check, timed

BACKEND = "cuda"
SIZES = ((400, 2048), (6400, 512))  # frames, and their side
START_UP = 8  # frames
DISTINCT, REACH, NOISE = 8, 8, 20  # frames that repeat; their largest shift; the counts of their noise
REPEATS = 3
BUFFER_BYTES = 1 << 20  # which stay in the processor's cache
STRIP_BYTES = 1 << 18  # as tifffile writes them
# Compressed stacks have this share of the frames, and the peer decodes this share of those.
COMPRESSED_SHARE, DECODED_SHARE = 0.4, 0.1


class Movie:
    """Noisy views of one texture, as a 12-bit camera gives them."""

    def __init__(self, side: int) -> None:
        random = np.random.default_rng(0)
        scene = random.standard_normal((side + REACH,) * 2, np.float32)
        for axis in (0, 1, 0, 1):
            scene += np.roll(scene, 1, axis)
        scene = 2000 + 300 / scene.std() * scene
        self.side, self.shifts = side, random.integers(0, REACH, (DISTINCT, 2))
        views = np.array([scene[y : y + side, x : x + side] for y, x in self.shifts])
        self.frames = (views + NOISE * random.standard_normal(views.shape, np.float32)).astype(np.uint16)

    def save_tiff(self, path: Path, count: int) -> None:
        import tifffile

        frames = (self.frames[number % DISTINCT] for number in range(count))
        tifffile.imwrite(path, frames, **self._tiff_options(count))

    def save_zlib_tiff(self, path: Path, count: int) -> None:
        import tifffile

        rows, strips = self._strips
        encoded = (strips[number % len(strips)] for number in range(count * self.side // rows))
        tifffile.imwrite(path, encoded, compression="zlib", rowsperstrip=rows, **self._tiff_options(count))

    @cached_property
    def _strips(self) -> tuple[int, list[bytes]]:
        """How many rows each has, and the strips of the distinct frames."""
        rows = min(STRIP_BYTES // (2 * self.side), self.side)
        with ThreadPoolExecutor() as threads:
            return rows, list(threads.map(zlib.compress, self.frames.reshape(-1, rows, self.side)))

    def _tiff_options(self, count: int) -> dict[str, object]:
        return {"shape": (count, self.side, self.side), "dtype": np.uint16, "photometric": "minisblack"}

    def save_bitshuffled(self, path: Path, count: int) -> None:
        import h5py
        import hdf5plugin

        with h5py.File(path, "w") as file:
            shape = self.frames.shape[1:]
            stack = file.create_dataset(
                "data", (count, *shape), np.uint16, chunks=(1, *shape), **hdf5plugin.Bitshuffle()
            )
            stack[:DISTINCT] = self.frames
            chunks = [stack.id.read_direct_chunk((number, 0, 0))[1] for number in range(DISTINCT)]
            for number in range(DISTINCT, count):
                stack.id.write_direct_chunk((number, 0, 0), chunks[number % DISTINCT])

    def check_table(self, path: Path, count: int) -> None:
        table = np.genfromtxt(path, delimiter=",", names=True)
        expected = np.resize(self.shifts - self.shifts[0], (count, 2))
        error = np.abs(np.c_[table["dy"], table["dx"]] - expected).max()
        check(table["valid"].all() and error < 0.05, "the table of shifts")

    def check_aligned(self, path: Path, count: int) -> None:
        import tifffile

        aligned, inner = (
            tifffile.memmap(path, mode="r"),
            np.s_[2 * REACH : -2 * REACH, 2 * REACH : -2 * REACH],
        )
        check(len(aligned) == count, "the number of aligned frames")
        for number in np.linspace(0, count - 1, 12, dtype=int):
            difference = aligned[number][inner].astype(np.float32) - self.frames[0][inner]
            check(np.abs(difference).mean() < 2 * NOISE, f"aligned frame {number}")


def register(path: Path, *flags: object) -> float:
    """Seconds for the command. The table goes beside the input."""
    arguments = ["register", path, "--backend", BACKEND, "-o", path.with_suffix(".csv"), *flags]
    with contextlib.redirect_stderr(io.StringIO()) as said:
        seconds = timed(lambda: check(main(list(map(str, arguments))) == 0, said.getvalue()))
    return seconds


def plain_copy(source: Path, target: Path | None = None) -> None:
    """Without a target, it only reads."""
    buffer = memoryview(bytearray(BUFFER_BYTES))
    with open(source, "rb", buffering=0) as file, open(target or os.devnull, "wb") as out:
        while size := file.readinto(buffer):
            if target:
                out.write(buffer[:size])
        if target:
            out.flush()
            os.fsync(out.fileno())


def _median(work: Work) -> float:
    return statistics.median(timed(work) for _ in range(REPEATS))


def _beyond_start_up(whole: Path, short: Path, *flags: object) -> float:
    rounds = [(register(short, *flags), register(whole, *flags)) for _ in range(REPEATS)]
    start_up, seconds = map(statistics.median, zip(*rounds, strict=True))
    return seconds - start_up


def _plain(count: int, side: int, folder: Path) -> Iterator[Result]:
    movie, name = Movie(side), f"`arena register`, {count:,} x {side}² TIFF"
    whole, short, warm, out = (folder / f"{each}.tif" for each in ("whole", "short", "warm", "out"))
    for path, length in ((short, START_UP), (warm, max(count // 50, START_UP)), (whole, count)):
        movie.save_tiff(path, length)
    plot, aligned = ("--plot", folder / "drift.png"), ("--aligned", out)
    for path in (short, warm):  # The longer has full runs of frames, whose kernels may differ.
        register(path, *plot)
        register(path, *aligned)
    reading, peer = _median(partial(plain_copy, whole)), "a plain read"
    for words, flags, most in (("", (), 1.25), (", `--plot`", plot, 1.5)):
        seconds = _beyond_start_up(whole, short, *flags)
        movie.check_table(whole.with_suffix(".csv"), count)
        yield Result(name + words, peer, reading, seconds, round(1 / most, 2))

    out.unlink()  # Freeing an earlier file's blocks is no part of either's work.
    copying = timed(partial(plain_copy, whole, out))
    out.unlink()
    start_up = register(short, *aligned)
    out.unlink()
    seconds = register(whole, *aligned) - start_up
    movie.check_aligned(out, count)
    peer = "a plain read, write and `fsync`"
    yield Result(f"{name}, `--aligned`", peer, copying, seconds, 0.8, note="One run of each")


def _decode_hdf5(path: Path, count: int, out: np.ndarray) -> Work:
    import h5py

    stack = h5py.File(path)["data"]
    return lambda: [stack.read_direct(out, np.s_[number]) for number in range(count)]


def _decode_tiff(path: Path, count: int, out: np.ndarray) -> Work:
    import tifffile

    pages = tifffile.TiffFile(path).pages[:count]
    return lambda: [page.asarray(out=out, maxworkers=1) for page in pages]


def _compressed(count: int, side: int, folder: Path) -> Iterator[Result]:
    movie, count = Movie(side), round(COMPRESSED_SHARE * count)
    decoded, frame = round(DECODED_SHARE * count), np.empty((side, side), np.uint16)
    for kind, suffix, save, peer, decoding in (
        ("zlib TIFF", "tif", movie.save_zlib_tiff, "tifffile", _decode_tiff),
        ("bitshuffled HDF5", "h5", movie.save_bitshuffled, "h5py", _decode_hdf5),
    ):
        whole, short = folder / f"whole.{suffix}", folder / f"short.{suffix}"
        save(short, START_UP)
        save(whole, count)
        register(short)
        ours = _beyond_start_up(whole, short) / (count - START_UP)
        movie.check_table(whole.with_suffix(".csv"), count)
        theirs = _median(decoding(whole, decoded, frame)) / decoded
        check(np.array_equal(frame, movie.frames[(decoded - 1) % DISTINCT]), f"{peer}'s frame")
        name = f"`arena register`, {count:,} x {side}² {kind}, a frame"
        yield Result(name, f"{peer}, decoding on one thread", theirs, ours, 4)


def _at_each_size(results: Callable[[int, int, Path], Iterator[Result]]) -> Iterator[Result]:
    arena.Arena("1 MiB", backend=BACKEND).close()  # without a GPU, this skips the row
    for count, side in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            yield from results(count, side, Path(folder))


ROWS = {"command": partial(_at_each_size, _plain), "compressed": partial(_at_each_size, _compressed)}
