"""MRC's variants, DM3 and DM4, SER, Velox EMD, and Zarr."""

import bz2
import gzip
import json
import struct
import sys

import h5py
import numpy as np
import pytest

from tests.io.samples import COLUMNS, ROWS, assert_reads, assert_sure, cut, frames, refusal

IMOD = 1146047817


def save_mrc(path, pixels, mode, columns=COLUMNS, imod=(0, 0), order="<"):
    """Without statistics or a version."""
    pytest.importorskip("mrcfile")
    header = bytearray(1024)
    struct.pack_into(f"{order}4i", header, 0, columns, ROWS, len(pixels), mode)
    struct.pack_into(f"{order}2i", header, 152, *imod)
    header[208:214] = b"MAP " + (b"DD" if order == "<" else b"\x11\x11")
    pack = {".gz": gzip.compress, ".bz2": bz2.compress}.get(path.suffix, bytes)
    path.write_bytes(pack(header + pixels.tobytes()))
    return path


@pytest.mark.parametrize("order", "<>")
def test_imod_says_whether_bytes_are_signed(tmp_path, order):
    bright, path = frames(dtype="uint8") * 2, tmp_path / "a.mrc"
    assert_sure(save_mrc(path, bright, 0, imod=(IMOD, 8), order=order), bright)
    assert_sure(save_mrc(path, bright, 0, imod=(IMOD, 9), order=order), bright.view("int8"))
    with pytest.warns(UserWarning, match="whether its bytes are signed"):
        assert_reads(save_mrc(path, bright, 0, order=order), bright.view("int8"))


@pytest.mark.parametrize("name", ["a.mrc", "a.mrc.gz"])
def test_four_bit_mrc(tmp_path, name):
    stack, path = frames(dtype="uint8") // 8, tmp_path / name
    packed = stack[..., ::2] | stack[..., 1::2] << 4
    assert_sure(save_mrc(path, packed, 101), stack)
    assert_sure(save_mrc(path, packed, 101, COLUMNS - 1), stack[..., :-1])
    assert_sure(save_mrc(path, packed, 0, COLUMNS // 2, (IMOD, 16)), stack)
    cut(path, -100)
    assert f"{name} is truncated" in refusal(path)


@pytest.mark.parametrize("name", ["a.mrc.gz", "a.mrc.bz2", "no suffix"])
def test_mrc_under_other_names(tmp_path, name):
    assert_sure(save_mrc(tmp_path / name, frames(), 6), frames())


def test_mrc_in_colour_or_complex(tmp_path):
    grey = frames(dtype="uint8")
    assert_sure(save_mrc(tmp_path / "a.mrc", np.stack([grey] * 3, axis=-1), 16), grey)
    assert "complex" in refusal(save_mrc(tmp_path / "a.mrc", frames(dtype="int32"), 3))


def dm_tag(name, value, wide):
    """A group for a dict, whose numbered members have no names."""
    number = ">Q" if wide else ">I"
    if isinstance(value, dict):
        tags = [dm_tag(key if isinstance(key, str) else "", inner, wide) for key, inner in value.items()]
        kind, body = 20, b"\0\1" + struct.pack(number, len(tags)) + b"".join(tags)
    else:
        types = [1, 5] if isinstance(value, int) else [3, 20, 4, value.size]
        data = struct.pack("<I", value) if isinstance(value, int) else value.tobytes()
        kind, body = 21, b"%%%%" + b"".join(struct.pack(number, code) for code in types) + data
    if name is None:
        return body
    return struct.pack(">BH", kind, len(name)) + name.encode() + struct.pack(number, len(body)) * wide + body


def save_dm(path, *stacks):
    pytest.importorskip("ncempy")
    images = [(np.zeros((20, 20), "uint16"), 23), *((stack, 10) for stack in stacks)]
    tags = {
        number: {
            "ImageData": {"Data": data, "DataType": code, "Dimensions": dict(enumerate(data.shape[::-1]))}
        }
        for number, (data, code) in enumerate(images)
    }
    wide = path.suffix == ".dm4"
    body = dm_tag(None, {"ImageList": tags}, wide)
    path.write_bytes(struct.pack(">IQI" if wide else ">III", 3 + wide, len(body), 1) + body)
    return path


@pytest.mark.parametrize("name", ["a.dm3", "a.dm4"])
def test_digital_micrograph(tmp_path, name):
    path = tmp_path / name
    assert_sure(save_dm(path, frames()[0]), frames(1))
    assert_sure(save_dm(path, frames()), frames())
    assert "0 (6x72x96), 1 (5x72x96)" in refusal(save_dm(path, frames(), frames(5)))
    assert_sure(path, frames(5), dataset="1")
    cut(path, -3000)
    assert f"{name} is truncated" in refusal(path)


def test_one_stack_as_dm3_and_dm4_is_not_read_twice(tmp_path):
    for name in ("a.dm3", "a.dm4"):
        save_dm(tmp_path / name, frames())
    assert "several series" in refusal(tmp_path)


@pytest.mark.parametrize(("dtype", "code"), [("uint8", 1), ("uint16", 2), ("float32", 7)])
def test_a_ser_series(tmp_path, dtype, code):
    pytest.importorskip("ncempy")
    stack, path = frames(dtype=dtype), tmp_path / "a_1.ser"
    # Rows are stored from the bottom up.
    pages = [bytes(40) + struct.pack("<hii", code, COLUMNS, ROWS) + frame[::-1].tobytes() for frame in stack]
    header = struct.pack("<3h4iqi", 0x4949, 0x197, 0x220, 0x4122, 0x4152, 8, 6, 34, 0)
    starts = len(header) + 96 + len(pages[0]) * np.arange(12, dtype="<i8")
    path.write_bytes(header + starts.tobytes() + b"".join(pages))
    assert_sure(path, stack)
    cut(path, -len(pages[0]) - 100)
    assert "a_1.ser is truncated at frame 4" in refusal(path)


def add_velox(path, group, detector, stack):
    text = json.dumps({"BinaryResult": {"Detector": detector}}).encode().ljust(600, b"\0")
    with h5py.File(path, "a") as file:
        file[f"Data/Image/{group}/Data"] = stack.transpose(1, 2, 0)
        file[f"Data/Image/{group}/Metadata"] = np.stack([np.frombuffer(text, "uint8")] * len(stack), axis=1)
    return path


@pytest.mark.parametrize("count", [1, 3, 20])
def test_velox_has_its_frames_last(tmp_path, count):
    path = add_velox(tmp_path / "a.emd", "5a1", "HAADF", frames(count))
    assert_sure(path, frames(count))
    assert "BF (72x96x" in refusal(add_velox(path, "5a2", "BF", frames(count, seed=1)))
    assert_sure(path, frames(count), dataset="HAADF")
    assert_sure(path, frames(count), dataset="/Data/Image/5a1/Data")


def test_the_electron_samples(samples):
    io, folder = pytest.importorskip("ncempy.io"), samples / "electron"
    for name in ("stack.dm3", "stack.dm4"):
        assert_sure(folder / name, io.dm.dmReader(folder / name)["data"].reshape(66, 65, 64))
    assert_sure(folder / "image.ser", io.ser.serReader(folder / "image.ser")["data"][None])
    for number in range(4):
        image = io.emdVelox.emdVeloxReader(folder / "detectors.emd", number)
        assert_sure(folder / "detectors.emd", image["data"][None], dataset=image["detectorName"])


@pytest.fixture
def zarr():
    return pytest.importorskip("zarr")


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_group(tmp_path, zarr, version):
    path = tmp_path / "scan [1]"
    group = zarr.open_group(path, mode="w", zarr_format=version)
    group.create_array("raw/dark", data=frames(seed=1))
    names = ["y", "x", "time"]
    labels = {"dimension_names": names} if version == 3 else {"attributes": {"_ARRAY_DIMENSIONS": names}}
    group.create_array("raw/movie", data=frames().transpose(1, 2, 0), chunks=(40, 50, 4), **labels)
    for source, dataset in [
        (path, None),
        (path, "raw"),
        (path / "raw" / "movie", None),
        (tmp_path / "s*", None),
    ]:
        assert_sure(source, frames(), dataset=dataset)
    assert_sure(path, frames(seed=1), dataset="raw/dark")
    assert "has no stack nope; choose with --dataset from: /raw/" in refusal(path, dataset="nope")


@pytest.mark.parametrize("version", ["0.2", "0.3", "0.4", "0.5"])
def test_ome_zarr(tmp_path, zarr, version):
    # Two times of six channels, which a guess would take the other way round.
    image = np.stack([frames(2, seed=seed) for seed in range(6)], axis=1)[:, :, None]
    pyramid = {"datasets": [{"path": "0"}, {"path": "1"}]}
    if version >= "0.3":
        kinds = {"when": "time", "dye": "channel", "z": "space", "y": "space", "x": "space"}
        typed = [{"name": name, "type": kind} for name, kind in kinds.items()]
        pyramid["axes"] = list("tczyx") if version == "0.3" else typed
    path, attributes = tmp_path / "a.ome.zarr", {"multiscales": [pyramid]}
    root = zarr.open_group(path, mode="w", zarr_format=3 if version == "0.5" else 2)
    group = root.create_group("0", attributes={"ome": attributes} if version == "0.5" else attributes)
    for name, array in {"0": image, "1": image[..., ::2, ::2], "labels/cells/0": image}.items():
        group.create_array(name, data=array, chunks=array.shape)
    assert_sure(path, image[:, 4, 0], channel=4)
    assert_sure(path, image[:, 4, 0, ::2, ::2], channel=4, dataset="0/1")
    assert_sure(path / "0" / "0", image[:, 4, 0], channel=4)


@pytest.mark.parametrize(
    ("name", "module"), [("a.dm4", "ncempy.io.dm"), ("a.ser", "ncempy.io.ser"), ("zarr.json", "zarr")]
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, name, module):
    (tmp_path / name).write_bytes(bytes(2000))
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install {module.partition('.')[0]}" in refusal(tmp_path, ImportError)
