"""The table, and the flags that change it."""

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

import arena as library
from arena.cli.arguments import parse
from tests.io.samples import COLUMNS, ROWS, drift, frames, save_pictures


def assert_drift(result, expected, tolerance=0.05):
    np.testing.assert_allclose(result.shift, expected, atol=tolerance)
    assert result.table["valid"].all()


def test_the_table_goes_to_standard_output_and_the_rest_does_not(register, backend):
    np.save("long.npy", frames(150))
    result = register("long.npy", "--backend", backend)
    assert result.out.startswith("frame,dy,dx,sigma,score,valid\n0,0.0000,0.0000,")
    assert result.table["frame"].tolist() == list(range(150))
    assert_drift(result, drift(150))
    (line,) = result.err.splitlines()
    assert line.startswith("arena: 150 frames of 72x96 in ")
    assert line.endswith(f"on the {backend} back end, 0 invalid")


@pytest.mark.parametrize("method", ["precise", "fast", "phase"])
def test_the_table_is_the_librarys_answer(register, method):
    stack = frames() + np.random.default_rng(0).normal(0, 3, frames().shape)
    np.save("noisy.npy", stack)
    with library.Arena("64 MiB", backend="host") as pool:
        expected = library.register(stack[0], stack, method=method, arena=pool)
    result = register("noisy.npy", "--method", method)
    np.testing.assert_allclose(result.shift, expected.shift, atol=1e-4)
    for column in ("sigma", "score", "valid"):
        np.testing.assert_allclose(result.table[column], getattr(expected, column), rtol=1e-3)


def test_every_format_gives_the_same_table(register, tmp_path):
    tifffile.imwrite("big.tif", frames(), byteorder=">")
    np.save("fortran.npy", np.asfortranarray(frames()))
    with h5py.File("scan.h5", "w") as file:
        file["a"], file["b"] = frames(seed=1), frames()
    np.save("colour.npy", np.stack([frames(seed=1), frames(), frames(seed=2)], axis=-1))
    paths = save_pictures(tmp_path / "folder", frames())
    sources = [["big.tif"], ["fortran.npy"], ["folder"], ["folder/*.png"], paths]
    sources += [["scan.h5", "--dataset", "/b"], ["colour.npy", "--channel", 1]]
    clean = register("stack.npy").out
    assert [register(*source).out for source in sources] == [clean] * len(sources)


def test_a_detectors_gaps_do_not_pin_the_shift(register):
    cbf = pytest.importorskip("fabio.cbfimage")
    for number, frame in enumerate(frames(dtype="int32")):
        frame[30:33] = -1
        cbf.CbfImage(data=frame).write(f"im_{number}.cbf")
    assert_drift(register("*.cbf"), drift(6), 0.1)


def test_inputs_may_stand_on_both_sides_of_a_flag(register):
    assert_drift(register("stack.npy", "--method", "precise", "stack.npy"), np.tile(drift(6), (2, 1)))


def test_abbreviations_that_newer_flags_share():
    short = parse(["register", "in.h5", "--da", "/b", "--de", "--al=out.npy"])
    assert (short.dataset, short.despike, short.aligned) == ("/b", True, "out.npy")
    assert parse(["register", "in.h5", "--a", "out.npy"]).aligned == "out.npy"


def test_one_image_is_one_row(register):
    np.save("one.npy", frames()[0])
    assert_drift(register("one.npy"), [[0, 0]])


@pytest.mark.parametrize(("reference", "frame"), [("first", 0), ("3", 3), ("-1", 5), ("fourth.png", 4)])
def test_the_reference(register, reference, frame):
    Image.fromarray(frames()[4]).save("fourth.png")
    assert_drift(register("stack.npy", "--reference", reference), drift(6) - drift(6)[frame])


def test_the_mean_as_reference(register, backend):
    result = register("stack.npy", "--reference", "mean", "--backend", backend)
    assert_drift(result, drift(6) + result.shift[0])


@pytest.mark.parametrize("reference", ["grey.npy", "colour.npy"])
def test_a_reference_file_may_share_the_channel_or_not(register, reference):
    colour = np.stack([frames(seed=1), frames(), frames(seed=2)], axis=-1)
    np.save("movie.npy", colour)
    np.save("colour.npy", colour[0])
    np.save("grey.npy", frames()[0])
    assert_drift(register("movie.npy", "--channel", 1, "--reference", reference), drift(6))


@pytest.mark.parametrize(("limit", "expected"), [("40", (3, 20)), ("8", (-2, 1)), ("4,30", (3, 20))])
def test_max_shift_hides_a_stronger_match(register, limit, expected):
    scene = frames(1, "float32", (128, 128))[0]
    np.save("two.npy", [scene, np.roll(scene, (-3, -20), (0, 1)) + 0.5 * np.roll(scene, (2, -1), (0, 1))])
    np.testing.assert_allclose(register("two.npy", "--max-shift", limit).shift[1], expected, atol=0.5)


@pytest.mark.parametrize(("name", "good", "bad"), [("m.png", np.uint8(255), 0), ("m.tif", 1.0, np.nan)])
def test_a_mask_hides_what_stands_still(register, backend, name, good, bad):
    stack, mask = frames(), np.full((ROWS, COLUMNS), good)
    stack[:, 20:40, 30:60] = (
        np.random.default_rng(0).integers(0, 5000, (20, 30)) + np.arange(6)[:, None, None]
    )
    mask[20:40, 30:60] = bad
    np.save("marked.npy", stack)
    Image.fromarray(mask).save(name)
    assert np.abs(register("marked.npy").shift - drift(6)).max() > 1
    assert_drift(register("marked.npy", "--mask", name, "--backend", backend), drift(6), 0.1)


def test_a_mask_that_looks_inverted_is_remarked_on(register):
    np.save("mask.npy", np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS) < 5 * COLUMNS)
    assert "--mask keeps only 6.9% of the pixels" in register("stack.npy", "--mask", "mask.npy").err


def test_despike(register, backend):
    stack = frames()
    stack[:, [20, 31, 44, 50, 37], [30, 61, 45, 70, 22]] = 30000 + np.arange(6)[:, None]  # hot, but not stuck
    np.save("hot.npy", stack)
    assert np.abs(register("hot.npy").shift - drift(6)).max() > 1
    assert_drift(register("hot.npy", "--despike", "--backend", backend), drift(6), 0.1)


def test_the_closing_line_counts_invalid_frames(register):
    stack = frames(12)
    stack[2] = stack[7:10] = 0
    np.save("gaps.npy", stack)
    result = register("gaps.npy")
    assert np.flatnonzero(result.table["valid"] == 0).tolist() == [2, 7, 8, 9]
    assert np.isfinite(result.shift).all()
    assert result.err.endswith("4 invalid (frames 2, 7-9)\n")


def test_the_colloids_sample(register, samples, backend):
    shift = register(samples / "colloids", "--backend", backend).shift
    assert np.hypot(*(shift[15] - (-0.15, -0.6))) < 0.15
    if backend != "host":
        np.testing.assert_allclose(shift, register(samples / "colloids").shift, atol=0.01)


def test_the_tooth_sample(register, samples):
    chosen = register(samples / "tooth.h5")
    assert "chose the dataset /exchange/data\n" in chosen.err
    assert len(chosen.table) == 181
    assert register(samples / "tooth.h5", "--dataset", "/exchange/data").out == chosen.out


def test_info(arena):
    result = arena("info")
    assert (result.status, result.err) == (0, "")
    assert library.__version__ in result.out
    assert library.Arena.current().backend in result.out
