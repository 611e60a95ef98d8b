import subprocess
import sys

import h5py
import numpy as np
import pytest

from arena.io import open_stack
from tests.io.samples import COLUMNS, ROWS, assert_reads, cut, frames, refusal


def save(path, datasets, **options):
    with h5py.File(path, "a") as file:
        for name, value in datasets.items():
            if isinstance(value, np.ndarray):
                file.create_dataset(name, data=value, **options)
            else:
                file[name] = value
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.h5"


@pytest.mark.parametrize(
    "options", [{}, {"compression": "gzip", "chunks": (4, 16, 16)}, {"dtype": ">u2"}], ids=str
)
def test_the_only_stack_is_found(path, options):
    save(path, {"entry/data/frames": frames()}, **options)
    save(path, {"entry/angles": np.arange(6.0), "entry/positions": np.ones((6, 2)), "title": "scan"})
    assert_reads(path, frames())
    assert_reads(path, frames(), dataset="entry/data/frames")
    assert_reads(path, frames(), dataset="/entry/data/")


def test_darks_and_flats_are_passed_over_unless_asked_for(path):
    save(path, {"exchange/data": frames(), "exchange/data_dark": frames(9), "exchange/data_white": frames(8)})
    assert_reads(path, frames())
    assert_reads(path, frames(9), dataset="/exchange/data_dark")


@pytest.mark.parametrize("name", ["dark_field", "flat_corrected/data"])
def test_a_stack_named_like_a_calibration_loses_to_no_table_or_preview(path, name):
    save(path, {name: frames(), "positions": np.ones((60, 2))})
    assert_reads(path, frames())
    save(path, {"preview": frames()[0]})
    assert f"/{name} (6x72x96)" in refusal(path)


def test_two_stacks_are_listed(path):
    save(path, {"channel1": frames(), "channel2": frames(5)})
    assert "--dataset from: /channel1 (6x72x96), /channel2 (5x72x96)" in refusal(path)
    assert "has no stack /nope; choose with --dataset from: /channel1" in refusal(path, dataset="/nope")


def test_nexus_signal_links_and_loops(path):
    save(path, {"entry/instrument/detector/data": frames(), "entry/data/errors": frames(seed=1)})
    with h5py.File(path, "a") as file:
        file["entry/data/counts"] = file["entry/instrument/detector/data"]
        file["entry/data/loop"] = h5py.SoftLink("/entry")
        file["entry/data"].attrs["signal"] = np.bytes_("counts")
    assert_reads(path, frames())


def test_one_dataset_under_two_names_is_one_stack(path):
    save(path, {"raw/images": frames(), "measurement/camera": h5py.SoftLink("/raw/images")})
    assert_reads(path, frames())


def test_one_dataset_for_each_frame(path):
    save(path, {f"scan/frame_{number}": frame for number, frame in enumerate(frames(12))})
    assert_reads(path, frames(12))
    assert_reads(path, frames(12), dataset="/scan")


@pytest.mark.parametrize("name", ["frame_{}/data", "scan/frame_{}"])
@pytest.mark.parametrize("shape", [(ROWS, COLUMNS), (1, ROWS, COLUMNS)])
def test_numbered_groups_and_stacks_of_one(path, name, shape):
    save(path, {name.format(number): frame.reshape(shape) for number, frame in enumerate(frames(12))})
    assert_reads(path, frames(12))


@pytest.mark.parametrize(("dtype", "code"), [("uint8", 255), ("uint16", 65535), ("int16", -1)])
@pytest.mark.parametrize("name", ["entry/data/data_000001", "scan/eiger/data", "entry/data/data"])
def test_a_photon_counters_gaps_are_marked(path, name, dtype, code):
    stack = frames(dtype=dtype)
    stack[:, 30:33] = code
    save(path, {name: stack})
    if name == "entry/data/data":
        assert_reads(path, stack)
        save(path, {"entry/instrument/detector/pixel_mask": (stack[0] == code).astype("uint32")})
    assert_reads(path, np.where(stack == code, np.nan, stack).astype("float32"))


def test_a_short_raw_file_is_not_read_as_zeros(path):
    raw = path.with_suffix(".raw")
    save(path, {"data": frames()}, external=[(raw, 0, h5py.h5f.UNLIMITED)])
    assert_reads(path, frames())
    cut(raw, -3 * ROWS * COLUMNS)
    assert "truncated at frame 4" in refusal(path)


@pytest.mark.parametrize("swmr", [False, True])
def test_a_file_that_is_being_written_is_not_called_corrupt(path, swmr):
    script = (
        "import h5py, sys; file = h5py.File(sys.argv[1], 'w', libver='latest', locking=True);"
        f"{'file.swmr_mode = True;' * swmr} print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        assert "open for writing in another program" in refusal(path)


def test_an_eiger_master_and_its_data_files(tmp_path):
    for number, part in enumerate([frames()[:4], frames()[4:]], 1):
        save(tmp_path / f"run_data_00000{number}.h5", {"entry/data/data": part})
        link = h5py.ExternalLink(f"run_data_00000{number}.h5", "entry/data/data")
        master = save(tmp_path / "run_master.h5", {f"entry/data/data_00000{number}": link})
    save(master, {"entry/instrument/detector/pixel_mask": frames()[0]})
    for source in (master, tmp_path, tmp_path / "*.h5"):
        assert_reads(source, frames())
    (tmp_path / "run_data_000002.h5").unlink()
    assert "in run_data_000002.h5, which is missing" in refusal(master)


def test_bitshuffle(path):
    hdf5plugin = pytest.importorskip("hdf5plugin")
    save(path, {"data": frames()}, chunks=(1, ROWS, COLUMNS), **hdf5plugin.Bitshuffle())
    assert_reads(path, frames())


@pytest.fixture
def virtual(path):
    layout = h5py.VirtualLayout((6, ROWS, COLUMNS), "uint16")
    for start in (0, 3):
        save(path.parent / f"part {start}.h5", {"data": frames()[start : start + 3]})
        layout[start : start + 3] = h5py.VirtualSource(f"part {start}.h5", "data", (3, ROWS, COLUMNS))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)
    return path


def test_a_virtual_dataset(virtual):
    assert_reads(virtual, frames())


@pytest.mark.parametrize("replacement", [None, {"other": frames(3)}], ids=["no file", "no dataset"])
def test_a_missing_virtual_source_is_not_read_as_zeros(virtual, replacement):
    source = virtual.parent / "part 3.h5"
    source.unlink()
    if replacement:
        save(source, replacement)
    assert "frame 3 of the virtual dataset /data comes from data in part 3.h5" in refusal(virtual)


def test_a_short_virtual_source_is_not_read_as_zeros(virtual):
    source = virtual.parent / "part 3.h5"
    source.unlink()
    save(source, {"data": frames(2)})
    assert "frame 5" in refusal(virtual)
    layout = h5py.VirtualLayout((2, ROWS, COLUMNS), "uint16")
    layout[:] = h5py.VirtualSource(source, "data", (3, ROWS, COLUMNS))[1:]
    with h5py.File(virtual, "w") as file:
        file.create_virtual_dataset("data", layout)
    assert "too short" in refusal(virtual)


@pytest.mark.parametrize(
    ("shape", "cause"), [((2, 10**6, 10**6), "16384x16384"), ((10**12, 64, 64), "ever written")]
)
def test_absurd_shapes(path, shape, cause):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", shape, "uint16", chunks=(1, 64, 64))
    assert cause in refusal(path)


def test_datasets_that_are_not_images(path):
    save(path, {"angles": np.arange(6.0), "title": "scan"})
    assert "holds no images" in refusal(path)
    assert "shape (6,)" in refusal(path, dataset="angles")
    assert "shape ()" in refusal(path, dataset="title")


def test_truncated(path):
    cut(save(path, {"data": frames()}), -1000)
    assert "scan.h5 is truncated" in refusal(path)


def test_a_corrupt_chunk_is_named(path):
    save(path, {"data": frames()}, compression="gzip", chunks=(1, ROWS, COLUMNS))
    with h5py.File(path, "a") as file:
        file["data"].id.write_direct_chunk((4, 0, 0), b"not a deflate stream")
    assert "scan.h5 is truncated or corrupt at frame 4" in refusal(path)


def test_the_tooth_sample(samples):
    with h5py.File(samples / "tooth.h5") as file:
        expected = file["/exchange/data"][:]
    assert_reads(samples / "tooth.h5", expected, dataset="/exchange/data")
    with open_stack(samples / "tooth.h5") as stack:
        np.testing.assert_array_equal(stack[:], expected)
