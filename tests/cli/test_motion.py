"""Motion beyond one shift, scenes that change, and the advice that leads to the flags for them."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from arena.cli.plot import compose
from tests.io.samples import drift, frames

SIDE = 160
SCENE = frames(1, "float32", (SIDE + 96, SIDE + 96))[0]
Y, X = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
INNER = np.s_[..., 30:-30, 30:-30]


def seen_at(rows, columns):
    return ndimage.map_coordinates(SCENE, np.array([rows, columns]) + (len(SCENE) - 1) / 2, mode="mirror")


def turned(degrees, scale=1):
    cos, sin = np.cos(np.radians(degrees)) / scale, np.sin(np.radians(degrees)) / scale
    return seen_at(cos * Y + sin * X + 2, cos * X - sin * Y - 1)


STILL, STRETCHED = seen_at(Y, X), seen_at(Y, X * (1 + 14 / SIDE))


def noisy(stack, deviation, seed=0):
    return np.float32(stack + np.random.default_rng(seed).normal(0, deviation, np.shape(stack)))


@pytest.fixture
def figures(monkeypatch):
    drawn = []
    monkeypatch.setattr("arena.cli.plot.compose", lambda *parts: drawn.append(compose(*parts)) or drawn[-1])
    return drawn


def assert_still_and_applied_alike(arena, result):
    aligned = np.load("out.npy")
    assert np.abs(aligned - STILL)[INNER].mean() < 0.3
    lines = result.out.replace(",", ";").replace(".", ",").splitlines()
    Path("table.csv").write_text("\n".join([lines[0], *lines[:0:-1]]))
    np.save("two.npy", np.stack([np.load("in.npy")] * 2, axis=1))
    assert arena("apply", "table.csv", "two.npy", "--axes", "TCYX", "--aligned", "again.npy").status == 0
    np.testing.assert_allclose(np.load("again.npy")[:, 1][INNER], aligned[INNER], atol=0.02)


def test_rotation_and_scale(register, arena, figures, backend):
    np.save("in.npy", [STILL, turned(2), turned(-25, 1.1)])
    flags = f"--motion similarity --aligned out.npy --plot a.png --backend {backend}"
    result = register("in.npy", *flags.split())
    assert result.out.startswith("frame,dy,dx,sigma,score,valid,angle,scale\n")
    np.testing.assert_allclose(result.table["angle"], [0, -2, 25], atol=0.02)
    np.testing.assert_allclose(result.table["scale"], [1, 1, 1 / 1.1], atol=1e-3)
    (angles,) = (axes.lines[0].get_ydata() for axes in figures[0].axes if "angle" in axes.get_ylabel())
    np.testing.assert_allclose(angles, [0, -2, 25], atol=0.02)
    # The corners that a rotation leaves empty do not darken the mean.
    assert np.abs(figures[0].axes[-1].images[0].get_array() - STILL).mean() < 0.5
    assert_still_and_applied_alike(arena, result)


def test_a_field(register, arena, figures, backend):
    np.save("in.npy", [STILL, STRETCHED, turned(0)])
    result = register(
        "in.npy", "--field", "32", "--aligned", "out.npy", "--plot", "a.png", "--backend", backend
    )
    assert result.out.startswith("frame,y,x,dy,dx,sigma,score,valid\n0,15.5,15.5,")
    assert re.search(r"0 invalid, [\d.]+% of the windows filled in\n", result.err)
    table = result.table.reshape(3, 9, 9)[1, 1:-1, 1:-1]
    np.testing.assert_allclose(table["dx"], (table["x"] - (SIDE - 1) / 2) * 14 / (SIDE + 14), atol=0.1)
    (arrows,) = (axes.collections[0] for axes in figures[0].axes if "frame 1" in axes.get_title())
    np.testing.assert_allclose(arrows.U, result.table["dx"][81:162], atol=1e-3)
    assert_still_and_applied_alike(arena, result)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (turned(2), "is turned by 2.0°; try --motion rigid"),
        (turned(40), "is turned by 40.0°; try --motion rigid"),
        (turned(0, 1.04), "%; try --motion similarity"),
        (STRETCHED, "px apart; try --field 32"),
    ],
)
def test_motion_that_is_not_one_shift_is_said(register, frame, words):
    np.save("in.npy", noisy([STILL, frame], 1))
    result = register("in.npy")
    assert result.out.startswith("frame,dy,dx,sigma,score,valid\n")
    assert re.search(f"the motion is not one shift: frame 1 .*{words}", result.err)


def test_tracking_is_told_of_a_turn_but_not_of_bending(register):
    for frame, said in ((turned(2), True), (STRETCHED, False)):
        np.save("in.npy", noisy([STILL, frame], 1))
        assert ("not one shift" in register("in.npy", "--track", 1).err) == said


@pytest.mark.parametrize("kind", ["drift", "noise", "mask", "one mover"])
def test_plain_drift_gets_no_such_remark(register, kind):
    stack = noisy(
        [seen_at(Y + 7.3 * step, X - 5.1 * step) for step in range(4)], 15 if kind == "noise" else 1
    )
    mask = np.hypot(Y - 20, X) < 70 if kind == "mask" else np.ones(Y.shape, bool)
    stack[:, ~mask] = STILL[~mask]
    if kind == "one mover":
        stack[:, :45, :45] = STILL[:45, :45] + np.arange(4)[:, None, None]
    np.save("in.npy", stack)
    np.save("mask.npy", mask)
    (line,) = register("in.npy", "--mask", "mask.npy").err.splitlines()
    assert line.endswith(" 0 invalid")


def changing(count=14):
    """A scene that drifts, and is replaced little by little."""
    scene, movie = frames(1, float, (88, 112))[0] - 65, []
    for number, (dy, dx) in enumerate(drift(count), 1):
        movie.append(scene[8 + dy :, 8 + dx :][:72, :96])
        scene = 0.8 * scene + 0.6 * (frames(1, float, (88, 112), seed=number)[0] - 65)
    return np.float32(movie)


def with_blank_first():
    return frames(8) * (np.arange(8) > 0)[:, None, None]


def with_unrelated_first():
    return np.concatenate([frames(1, seed=5), frames(7)])


def tiles():
    return np.float32([SCENE[:72, :96], SCENE[:72, 60:156]])


@pytest.mark.parametrize(
    ("make", "given", "cause", "cure"),
    [
        (changing, "", "the scene changes", "--track 1"),
        (with_blank_first, "", "the reference is blank", "--reference mean"),
        (with_unrelated_first, "", "none matches the reference", "--reference mean"),
        (frames, "--max-shift 1", "further than --max-shift allows", ""),
        (tiles, "", "frame 1 has moved by 60 px", "--max-shift"),
    ],
)
def test_the_closing_line_names_a_cause_and_a_flag_that_helps(register, make, given, cause, cure):
    np.save("in.npy", make())
    closing = register("in.npy", *given.split()).err.splitlines()[-1]
    assert re.search(f" invalid .*{cause}.*; try {cure}", closing)
    advised = re.search("try (--[a-z-]+ [a-z0-9]+)$", closing)
    assert register("in.npy", *(advised[1].split() if cure else ())).table["valid"][1:].all()


def test_tracking_goes_on_from_chunk_to_chunk(register, monkeypatch, backend):
    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 4)
    movie = changing()
    movie[6] = 0
    np.save("in.npy", movie)
    result = register("in.npy", "--track", 1, "--aligned", "out.npy", "--backend", backend)
    assert result.err.endswith("1 invalid (frame 6)\n")
    np.testing.assert_allclose(np.delete(result.shift - drift(14), 6, axis=0), 0, atol=0.6)


def test_a_track_runs_both_ways_from_its_reference(register, monkeypatch):
    monkeypatch.setattr("arena.io.stack.chunk_length", lambda *_: 4)
    np.save("in.npy", changing())
    result = register("in.npy", "--track", 1, "--reference", 10, "--aligned", "out.npy")
    assert result.err.endswith(" 0 invalid\n")
    np.testing.assert_allclose(result.shift, drift(14) - drift(14)[10], atol=0.2)
    np.testing.assert_allclose(np.load("out.npy")[10], changing()[10], atol=1e-3)


def test_a_track_that_breaks_is_said(register):
    np.save("in.npy", np.float32([*frames(7), *frames(7, seed=5)]))
    assert "the track ties frames 8-13 to the reference only loosely" in register("in.npy", "--track", 1).err
