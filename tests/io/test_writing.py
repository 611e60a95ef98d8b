"""Whole-or-nothing files, and the stack writers."""

import errno
import itertools
import os
from contextlib import closing

import h5py
import numpy as np
import pytest
import tifffile

from arena.io import writers
from arena.io.atomic import Output
from arena.io.write_behind import WriteBehind
from arena.io.writers import StackWriter
from tests.io.samples import assert_reads, frames

LOADERS = {"tif": tifffile.imread, "npy": np.load, "h5": lambda path: h5py.File(path)["data"][:]}


def write(path, stack):
    with Output(str(path)) as output:
        writer = StackWriter(output, stack.shape, stack.dtype)
        writer.write(output.file, 2, stack[2:])
        writer.write(output.file, 0, stack[:2])
        output.finish()
        output.publish()


@pytest.mark.parametrize("suffix", LOADERS)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("count", [3, 5])
def test_each_formats_own_library_reads_it_back(tmp_path, suffix, dtype, count):
    path, stack = tmp_path / f"out.{suffix}", frames(count, dtype)
    write(path, stack)
    np.testing.assert_array_equal(LOADERS[suffix](path), stack, strict=True)
    assert_reads(path, stack)
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize(("threshold", "big"), [(2**32, False), (frames().nbytes, True)])
def test_bigtiff_only_when_needed(tmp_path, monkeypatch, threshold, big):
    monkeypatch.setattr(writers, "_CLASSIC_TIFF_BYTES", threshold)
    write(tmp_path / "out.tif", frames())
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert tiff.is_bigtiff == big
        np.testing.assert_array_equal([page.asarray() for page in tiff.pages], frames())


def test_a_stack_larger_than_the_disk_is_refused_before_writing(tmp_path):
    with pytest.raises(ValueError, match=r"needs [\d,]+ MB"), Output(str(tmp_path / "out.npy")) as output:
        StackWriter(output, (10**9, 4096, 4096), np.dtype("f4"))
    assert not os.listdir(tmp_path)


def test_a_link_and_the_mode_of_an_earlier_file_are_kept(tmp_path):
    (tmp_path / "real.npy").touch(0o600)
    (tmp_path / "link.npy").symlink_to("real.npy")
    write(tmp_path / "link.npy", frames())
    assert (tmp_path / "link.npy").is_symlink()
    assert (tmp_path / "real.npy").stat().st_mode & 0o777 == 0o600
    assert_reads(tmp_path / "real.npy", frames())


@pytest.mark.parametrize("letters", ["a" * 250, "é" * 125, "\N{MICROSCOPE}" * 62])
def test_the_longest_name(tmp_path, letters):
    write(tmp_path / f"{letters}.npy", frames())
    assert_reads(tmp_path / f"{letters}.npy", frames())


def test_a_running_writer_keeps_its_partial_file(tmp_path):
    with Output(str(tmp_path / "out.npy")) as first:
        write(tmp_path / "out.npy", frames())
        assert os.path.exists(first.temporary)


@pytest.mark.parametrize("failing", ["write", "flush"])
@pytest.mark.parametrize("turn", [0, 2])
def test_a_fault_behind_is_raised_though_it_shows_only_once(tmp_path, monkeypatch, failing, turn):
    turns = itertools.count()

    def fail(*arguments):
        if next(turns) == turn:
            raise OSError(errno.ENOSPC, "No space left on device")

    def write_all():
        for number in range(3):
            behind.write(number, frames(1))
        behind.finish()

    monkeypatch.setattr("arena.io.write_behind._FLUSHED_AT_ONCE", 1)
    monkeypatch.setattr(*((StackWriter, "write") if failing == "write" else (os, "fsync")), fail)
    with Output(str(tmp_path / "out.npy")) as output:
        behind = WriteBehind(StackWriter(output, frames(3).shape, np.dtype("u2")), output.file)
        with closing(behind), pytest.raises(OSError, match="No space left"):
            write_all()
    assert os.listdir(tmp_path) == []
