"""The table's file, the aligned stack and the picture."""

import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from arena import Offsets
from arena.cli.means import Comparison
from arena.cli.plot import compose
from arena.io import open_stack
from tests.io.samples import COLUMNS, ROWS, drift, frames, save_pictures

INNER = np.s_[..., 10:-10, 10:-10]


def test_the_table_in_a_file(register):
    result = register("stack.npy", "-o", "shifts.csv")
    assert (result.status, result.out) == (0, "")
    assert Path("shifts.csv").read_text() == register("stack.npy").out == register("stack.npy", "-o", "-").out
    assert sorted(os.listdir()) == ["shifts.csv", "stack.npy"]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("out.tif", "uint8"), ("out.H5", ">u2"), ("out.npy", "float32"), ("out.tiff", "int32")],
)
def test_the_aligned_stack_is_still_and_of_the_inputs_type(register, backend, name, dtype):
    np.save("long.npy", frames(70, dtype))
    assert register("long.npy", "--aligned", name, "--backend", backend).status == 0
    with open_stack(name) as stack:
        aligned = stack[:]
    assert (aligned.shape, aligned.dtype) == ((70, ROWS, COLUMNS), np.dtype(dtype).newbyteorder("="))
    assert np.abs(aligned[INNER] - frames(1, "float64")[INNER]).max() <= 1
    assert drift(70)[4].tolist() == [4, -4]
    assert not aligned[4, :4].any()
    assert not aligned[4, :, -4:].any()


def test_bools_are_aligned_as_bytes(register):
    np.save("binary.npy", frames() > 65)
    assert register("binary.npy", "--aligned", "out.npy").status == 0
    np.testing.assert_array_equal(np.load("out.npy")[5][INNER], (frames()[0] > 65)[INNER])


def test_flagged_pixels_do_not_change_the_type(register):
    image = pytest.importorskip("fabio.edfimage").EdfImage
    for number, frame in enumerate(frames()):
        frame[30:33] = 65535
        image(data=frame).write(f"im_{number}.edf")
    assert len(register("*.edf", "--aligned", "out.npy").err.splitlines()) == 1
    aligned = np.load("out.npy")
    assert aligned.dtype == np.uint16
    np.testing.assert_allclose(aligned[:, 45:60, 10:-10], frames()[[0] * 6, 45:60, 10:-10], atol=1)


def test_outputs_beside_the_frames_do_not_join_them(register, tmp_path):
    save_pictures(tmp_path / "run", frames())
    first, second = (register("run", "--aligned", "run/aligned.tif", "--plot", "run/drift.png") for _ in "12")
    assert len(first.table) == 6
    assert second.out == first.out


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")])
def test_a_plot_whatever_the_inputs_name(register, name, start):
    os.rename("stack.npy", odd := r"$\frac$ <a&b> 試料.npy")
    result = register(odd, "--plot", name)
    assert (result.status, len(result.err.splitlines())) == (0, 1)
    assert Path(name).read_bytes().startswith(start)


def test_a_character_that_no_font_has_is_escaped_in_the_title(register):
    os.rename("stack.npy", odd := "é\uffff\U000e0fff.npy")
    assert register(odd, "--plot", "a.svg").status == 0
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
    assert r"é\uffff\U000e0fff.npy: 6 frames" in Path("a.svg").read_text("utf-8")


@pytest.fixture
def figures(monkeypatch):
    """The figures that the command draws."""
    drawn = []
    monkeypatch.setattr("arena.cli.plot.compose", lambda *parts: drawn.append(compose(*parts)) or drawn[-1])
    return drawn


def share_of(colour, path):
    with Image.open(path) as picture:
        return np.mean(np.abs(np.asarray(picture.convert("RGB"), int) - colour).max(axis=-1) < 4)


BLUE, ORANGE, PALE_RED = (0, 114, 178), (230, 159, 0), (245, 201, 201)


def test_the_plot_shows_the_drift_and_both_means(register, figures):
    assert register("stack.npy", "--plot", "drift.png").status == 0
    panel, before, after = figures[0].axes
    np.testing.assert_allclose(np.transpose([line.get_ydata() for line in panel.lines]), drift(6), atol=0.05)
    np.testing.assert_allclose(before.images[0].get_array(), frames().mean(axis=0))
    np.testing.assert_allclose(after.images[0].get_array()[INNER], frames()[0][INNER], atol=1)
    assert min(share_of(BLUE, "drift.png"), share_of(ORANGE, "drift.png")) > 3e-4
    assert share_of(PALE_RED, "drift.png") < 1e-4


@pytest.mark.parametrize(
    ("stack", "title"),
    [
        (frames(1), "1 frame, 0 invalid"),
        (np.zeros((3, 2, 900)), "3 frames, 3 invalid"),
        (np.full((2, 40, 40), np.nan), "2 frames, 2 invalid"),
    ],
)
def test_a_plot_of_next_to_nothing(register, figures, stack, title):
    np.save("odd.npy", stack)
    result = register("odd.npy", "--plot", "drift.png")
    assert result.status == 0
    assert "warning" not in result.err
    assert figures[0].get_suptitle() == f"odd.npy: {title}"
    any_valid, mean = " 0 invalid" in title, figures[0].axes[1]
    assert [text.get_text() for text in mean.texts] == ([] if any_valid else ["no valid frames"])
    assert (share_of(PALE_RED, "drift.png") > 0.2) != any_valid
    if any_valid:
        np.testing.assert_array_equal(mean.images[0].get_array(), stack[0])


def test_the_means_leave_out_margins_bad_pixels_and_invalid_frames():
    stack = frames(dtype="float32")
    aligned = np.stack([stack[0]] * 6)
    for frame, (dy, dx) in zip(aligned, drift(6), strict=True):
        frame[:dy] = frame[:, COLUMNS + dx :] = 0
    aligned[1, 40, 40], aligned[3] = np.nan, 1e6
    valid = np.arange(6) != 3
    means = Comparison((ROWS, COLUMNS))
    means.add(stack, aligned, Offsets(drift(6), np.zeros(6), np.ones(6), valid))
    ((before, after),) = means.pairs
    np.testing.assert_allclose(before.image(), stack[valid].mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(after.image(), stack[0])


@pytest.mark.parametrize("count", [20, 100_000])
def test_the_drift_panel_shows_shifts_uncertainty_and_invalid_frames(count):
    shift, valid = np.tile([2.0, -1.0], (count, 1)), np.arange(count) != 7
    shift[7], shift[11, 0] = 30, 5
    offsets = Offsets(shift, np.full(count, 0.25), np.ones(count), valid)
    panel = compose("name", offsets, Comparison((ROWS, COLUMNS))).axes[0]
    assert [np.nanmedian(line.get_ydata()) for line in panel.lines] == [2, -1]
    band = np.concatenate([path.vertices[:, 1] for path in panel.collections[0].get_paths()])
    assert (band.min(), band.max()) == (1.5, 5.5)
    (invalid,) = panel.collections[-1].get_paths()
    assert invalid.contains_point((7, 0.5))
