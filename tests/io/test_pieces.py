"""Common layouts are read and decoded beside their libraries, and all others by them."""

import os
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile

from arena.io import open_stack
from arena.io.hdf5_chunks import StoredDataset
from arena.io.lazy_arrays import PagedArray, RawArray
from tests.io.samples import assert_reads, refusal

pytestmark = pytest.mark.skipif(not hasattr(os, "preadv"), reason="needs positioned reads")
# An odd size leaves bitshuffle a short block and some bytes over, and tiles an edge.
MOVIE = np.random.default_rng(0).integers(0, 4096, (5, 139, 251), np.uint16)
FRAME = (1, *MOVIE.shape[1:])


@pytest.fixture
def _no_libraries(monkeypatch):
    monkeypatch.setattr("arena.io.pieces._TASK_BYTES", 1 << 14)
    for kind in (StoredDataset, PagedArray, RawArray):
        monkeypatch.delattr(kind, "__getitem__")


def save_hdf5(path, **options):
    with h5py.File(path, "w", userblock_size=options.pop("block", 0)) as file:
        file.create_dataset("data", data=MOVIE, **options)
    return path


@pytest.mark.usefixtures("_no_libraries")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": ">u2"},
        {"chunks": FRAME},
        {"chunks": FRAME, "compression": "gzip", "maxshape": (None, *FRAME[1:])},
        {"chunks": (2, 70, 128), "compression": "gzip", "shuffle": True, "dtype": ">u2"},
        {"chunks": FRAME, **hdf5plugin.Bitshuffle()},
        {"chunks": (2, *FRAME[1:]), **hdf5plugin.Bitshuffle(nelems=256, cname="zstd")},
    ],
)
def test_hdf5(tmp_path, options):
    assert_reads(save_hdf5(tmp_path / "a.h5", **options), MOVIE)


@pytest.mark.usefixtures("_no_libraries")
@pytest.mark.parametrize(("order", "gap"), [(1, 0), (-1, 0), (1, 1 << 20)])
def test_chunks_that_lie_together_are_read_at_once(tmp_path, monkeypatch, order, gap):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stack = file.create_dataset("data", MOVIE.shape, MOVIE.dtype, chunks=FRAME, compression="gzip")
        for number in range(len(MOVIE))[::order]:
            stack.id.write_direct_chunk((number, 0, 0), zlib.compress(MOVIE[number].tobytes()))
            file[f"gap{number}"] = np.zeros(gap, "uint8")
    reads, pread = [], os.pread
    monkeypatch.setattr("arena.io.pieces._MOST_TASK_BYTES", MOVIE.nbytes)
    monkeypatch.setattr("arena.io.pieces._TASK_BYTES", MOVIE.nbytes)
    with open_stack(tmp_path / "a.h5", dataset="data") as stack:
        monkeypatch.setattr(os, "pread", lambda *place: reads.append(place) or pread(*place))
        np.testing.assert_array_equal(stack[:], MOVIE)
    assert len(reads) == (len(MOVIE) if gap else 1)


@pytest.mark.usefixtures("_no_libraries")
def test_tiles_far_larger_than_their_frames_are_not_held_together(tmp_path, monkeypatch):
    movie = np.arange(64 * 32 * 32, dtype="uint16").reshape(64, 32, 32)
    tifffile.imwrite(tmp_path / "a.tif", movie, tile=(256, 256))
    lengths, pread = [], os.pread
    monkeypatch.setattr("arena.io.pieces._MOST_TASK_BYTES", 1 << 14)
    with open_stack(tmp_path / "a.tif") as stack:
        monkeypatch.setattr(os, "pread", lambda *place: lengths.append(place[1]) or pread(*place))
        np.testing.assert_array_equal(stack[:], movie)
    assert max(lengths) == 256 * 256 * movie.itemsize


@pytest.mark.usefixtures("_no_libraries")
@pytest.mark.parametrize("page_by_page", [False, True])
@pytest.mark.parametrize("form", [{}, {"byteorder": ">", "bigtiff": True}])
@pytest.mark.parametrize(
    "options",
    [
        {"rowsperstrip": 50},
        {"tile": (64, 64)},
        {"compression": "zlib", "predictor": True, "rowsperstrip": 32},
    ],
)
def test_tiff(tmp_path, page_by_page, form, options):
    with tifffile.TiffWriter(tmp_path / "a.tif", **form) as writer:
        for part in MOVIE if page_by_page else [MOVIE]:
            writer.write(part, **options)
    assert_reads(tmp_path / "a.tif", MOVIE)


@pytest.mark.usefixtures("_no_libraries")
def test_pages_that_differ_in_type_and_compression(tmp_path):
    pages = [MOVIE[0], MOVIE[1].astype("u1"), MOVIE[2], MOVIE[3].astype("u1"), MOVIE[4]]
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for number, page in enumerate(pages):
            writer.write(page, metadata=None, compression="zlib" if number == 2 else None)
    assert_reads(tmp_path / "a.tif", np.array(pages))


def save_with_other_strips(path, edit, rows=50):
    """`edit` gives the third page's offsets and lengths from its own."""
    with tifffile.TiffWriter(path) as writer:
        for frame in MOVIE:
            writer.write(frame, rowsperstrip=rows, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        page = tiff.pages.get(2, aspage=True)
        for code, values in zip((273, 279), edit(page.dataoffsets, page.databytecounts), strict=True):
            page.tags[code].overwrite(values)
    return path


@pytest.mark.parametrize("rows", [50, 139])
def test_an_empty_page_of_a_sparse_tiff_is_zeros(tmp_path, rows):
    path = save_with_other_strips(tmp_path / "a.tif", lambda *both: [[0] * len(both[0])] * 2, rows)
    assert_reads(path, MOVIE * (np.arange(5, dtype="u2") != 2)[:, None, None])


def test_a_last_strip_that_is_empty_or_short(tmp_path):
    expected = MOVIE.copy()
    expected[2, 100:] = 0
    assert_reads(save_with_other_strips(tmp_path / "a.tif", lambda at, n: (at, (*n[:-1], 0))), expected)
    short = save_with_other_strips(tmp_path / "b.tif", lambda at, n: (at, (*n[:-1], 100)))
    assert "corrupt at frame 2" in refusal(short)


@pytest.mark.usefixtures("_no_libraries")
def test_one_channel_of_several(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([MOVIE + 1, MOVIE], axis=1))
    assert_reads(tmp_path / "a.npy", MOVIE, channel=1, axes="TCYX")


@pytest.mark.parametrize("options", [{"block": 512}, {"fletcher32": True}, {"scaleoffset": 0}])
def test_hdf5_that_is_left_to_its_library(tmp_path, options):
    assert_reads(save_hdf5(tmp_path / "a.h5", chunks=FRAME, **options), MOVIE)


def test_chunks_that_are_missing_unfiltered_or_not_yet_on_the_disk(tmp_path):
    expected = MOVIE.copy()
    expected[1] = 7
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("data", MOVIE.shape, "u2", chunks=FRAME, compression="gzip", fillvalue=7)
        data[0], data[2:4] = MOVIE[0], MOVIE[2:4]
        data.id.write_direct_chunk((4, 0, 0), MOVIE[4].tobytes(), filter_mask=1)
    assert_reads(tmp_path / "a.h5", expected)
    with h5py.File(save_hdf5(tmp_path / "b.h5"), "r+") as file:
        data = file["data"]
        data[2, 0, 0] = expected[2, 0, 0] = 5000
        with open_stack(tmp_path / "b.h5") as stack:
            np.testing.assert_array_equal(stack[2], expected[2])


@pytest.mark.parametrize("options", [{"compression": "gzip"}, hdf5plugin.Bitshuffle()])
def test_a_damaged_chunk_is_named(tmp_path, options):
    with h5py.File(path := save_hdf5(tmp_path / "a.h5", chunks=FRAME, **options)) as file:
        offset = file["data"].id.get_chunk_info(3).byte_offset
    with open(path, "r+b") as file:
        file.seek(offset + 16)
        file.write(b"\xff" * 2000)
    assert "corrupt at frame 3" in refusal(path)


def test_a_chunk_that_ends_before_its_checksum_is_named(tmp_path):
    with h5py.File(path := save_hdf5(tmp_path / "a.h5", chunks=FRAME, compression="gzip"), "r+") as file:
        file["data"].id.write_direct_chunk((3, 0, 0), zlib.compress(MOVIE[0].tobytes())[:-4])
    assert "corrupt at frame 3" in refusal(path)
