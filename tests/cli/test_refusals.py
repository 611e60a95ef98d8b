"""Bad input: status 2, one line that names the cause, and nothing written or lost."""

import os
import re
import shlex
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile

from tests.io.samples import COLUMNS, ROWS, cut, frames, save_pictures


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "required: INPUT"),
        ("gone.tif", "gone.tif: No such file"),
        ("'two\nlines\x1b[2J.tif'", r"two\nlines\x1b[2J.tif"),
        ("stack.npy small.npy", "all frames must be of one size"),
        ("stack.npy --colour", "--colour"),
        ("stack.npy --method best", "'best'"),
        ("stack.npy --backend opencl", "'opencl'"),
        ("stack.npy --channel 2", "no channel 2"),
        ("stack.npy --axes YXW", "cannot use 'YXW' as axes"),
        ("stack.npy --axes TCYX", "names 4 axes, but"),
        ("stack.npy --max-shift -3", "'-3'"),
        ("stack.npy --max-shift nan", "'nan'"),
        ("stack.npy --max-shift 1,2,3", "ROWS,COLUMNS"),
        ("stack.npy --depth top", "mean, max, volume or a number"),
        ("stack.npy --track 0", "1 or more"),
        ("stack.npy --field 8", "16 or more"),
        ("stack.npy --field 80", "windows of 80x80 do not fit in frames of 72x96"),
        ("stack.npy --all-planes", "give --aligned"),
        ("stack.npy --dtype float32", "give --aligned"),
        ("stack.npy --interpolation nearest", "give --aligned"),
        ("stack.npy --flat one.npy --aligned a.npy --dtype uint16", "would round away"),
        ("stack.npy --flat small.npy", "--flat: small.npy is 8x9, but the frames are 72x96"),
        ("stack.npy --flat zeros.npy --aligned a.npy", "nowhere above 0"),
        ("stack.npy --dark one.npy --aligned one.npy", "would overwrite the input"),
        ("stack.npy --field 32 --motion rigid", "either it or --motion"),
        ("stack.npy --field 32 --depth volume", "measures 2-D frames"),
        ("stack.npy --field 32 --method fast", "leave out --method"),
        ("stack.npy --motion rigid --aligned a.npy --interpolation fourier", "only shifts"),
        ("stack.npy --field 32 --track 1", "follows whole frames"),
        ("stack.npy --track 1 --scheduler unused", "cannot go with --scheduler"),
        ("stack.npy --track 1 --reference mean", "no sharp mean"),
        ("stack.npy --depth volume --max-shift 1,2", "DEPTHS,ROWS,COLUMNS"),
        ("stack.npy --memory lots", "'lots'"),
        ("stack.npy --reference 6", "numbered 0 to 5"),
        ("stack.npy --reference median", "it takes first, mean"),
        ("stack.npy --reference stack.npy", "holds 6 frames"),
        ("stack.npy --reference small.npy", "is 8x9, but the frames are 72x96"),
        ("stack.npy --mask small.npy", "--mask: small.npy is 8x9"),
        ("stack.npy --mask zeros.npy", "leaves no pixel"),
        ("stack.npy --mask ''", "the name is empty"),
        ("stack.npy --aligned out.avi", ".tif, .h5 or .npy"),
        ("stack.npy --plot out.doc", ".png, .pdf"),
        (
            "stack.npy --aligned out.tif -o nowhere/shifts.csv",
            "nowhere/shifts.csv: its folder does not exist",
        ),
        ("stack.npy -o folder", "names a folder"),
        ("stack.npy -o soft.csv --aligned ./stack.npy", "name the same file"),
        ("stack.npy -o soft.csv", "would overwrite the input"),
        ("-o one.npy stack.npy", "-o writes a CSV table"),
        ("--plot folder/im_0.png folder/im_1.png folder/im_2.png", "numbered like the inputs"),
        ("'*/im_*.png' --plot folder/im_9.png", "would be taken for one of the frames"),
        ("'folder/**' --plot folder/im_9.png", "would be taken for one of the frames"),
        ("stack.npy --mask masks.h5", "a file of its own"),
        ("stack.npy --aligned folder/../stack.npy", "would overwrite the input"),
        ("stack.npy --aligned soft.npy", "would overwrite the input"),
        ("stack.npy --aligned hard.npy", "would overwrite the input"),
        ("stack.npy --reference one.npy --aligned one.npy", "would overwrite the input"),
        ("stack.npy --mask one.npy --aligned one.npy", "would overwrite the input"),
        ("master.h5 --aligned part.h5", "would overwrite the input"),
        ("folder --plot folder/im_3.png", "would overwrite the input"),
        ("folder --plot folder/im_9.png", "would be taken for one of the frames"),
        ("'folder/*' --aligned folder/out.tif", "would be taken for one of the frames"),
    ],
)
def test_a_refusal_changes_nothing(register, tmp_path, arguments, cause):
    np.save("small.npy", np.ones((8, 9)))
    np.save("zeros.npy", np.zeros((ROWS, COLUMNS)))
    np.save("one.npy", frames()[0])
    os.symlink("stack.npy", "soft.npy")
    os.symlink("stack.npy", "soft.csv")
    with h5py.File("masks.h5", "w") as masks:
        masks["gaps"], masks["beam"] = frames(2)
    os.link("stack.npy", "hard.npy")
    save_pictures(tmp_path / "folder", frames())
    with h5py.File("part.h5", "w") as part, h5py.File("master.h5", "w") as master:
        part["data"], master["data"] = frames(), h5py.ExternalLink("part.h5", "data")
    before = snapshot()
    assert cause in register(*shlex.split(arguments)).refusal
    assert snapshot() == before


def test_no_command(arena):
    assert "{register,apply,info}" in arena().refusal


def test_a_librarys_own_complaints_do_not_add_lines(register, tmp_path):
    tifffile.imwrite("cut.tif", frames(), compression="zlib")
    cut(tmp_path / "cut.tif", -10_000)
    assert "cut.tif is truncated at frame 4" in register("cut.tif").refusal


def test_a_late_fault_leaves_earlier_outputs_whole(register, tmp_path):
    paths = save_pictures(tmp_path / "folder", frames(140))
    (tmp_path / "folder" / "dark.png").write_bytes(b"earns a note")
    arguments = ["folder", "-o", "shifts.csv", "--aligned", "out.h5", "--plot", "drift.png"]
    assert register(*arguments).status == 0
    cut(paths[135], 600)
    before = snapshot()
    assert "im_135.png is truncated" in register(*arguments).refusal
    assert snapshot() == before


@pytest.mark.parametrize(
    "flags", ["", "--method phase", "--aligned out.npy --despike --mask mask.npy", "--reference mean"]
)
def test_too_little_memory_is_refused_with_a_figure_that_suffices(register, backend, flags):
    stack = frames(3, "float32", (200, 300))
    stack[1, 5, 5] = np.nan
    np.save("large.npy", stack)
    np.save("mask.npy", stack[0] > 20)
    arguments = ["large.npy", "--backend", backend, *flags.split()]
    line = register(*arguments, "--memory", "100KiB").refusal
    assert "200x300" in line
    needed = re.search(r"give --memory (\w+)", line)[1]
    np.testing.assert_allclose(
        register(*arguments, "--memory", needed).shift, register(*arguments).shift, atol=1e-3
    )


@pytest.mark.parametrize("address", ["nonsense://127.0.0.1", "127.0.0.1", "tcp://127.0.0.1:port"])
def test_a_malformed_scheduler_address(register, address):
    pytest.importorskip("distributed")
    assert f"tcp://HOST:8786, not {address}" in register("stack.npy", "--scheduler", address).refusal


@pytest.mark.parametrize(
    ("flags", "module"), [("--plot a.png", "matplotlib"), ("--scheduler unused", "distributed")]
)
def test_a_missing_library_is_named(register, monkeypatch, flags, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert re.search(f"pip install .*{module}", register("stack.npy", *flags.split()).refusal)
