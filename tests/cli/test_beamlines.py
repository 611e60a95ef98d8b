"""Raw frames under a still beam: --flat, --dark, and files that hold their own."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from arena.io import open_stack
from tests.io.samples import drift, frames

INNER = np.s_[..., 10:-10, 10:-10]
SAMPLE = 0.9 + frames(dtype="float64") / 1000
BEAM, DARK = 20_000 + 200 * frames(1, "float64", seed=1)[0], 10 * frames(1, "float64", seed=2)[0]
RAW = np.rint(SAMPLE * BEAM + DARK).astype("uint16")
FLATS, DARKS = (np.array([image - 5, image + 5], "uint16") for image in (BEAM + DARK, DARK))


def assert_corrected(aligned):
    assert aligned.dtype == np.float32
    np.testing.assert_allclose(aligned[INNER], SAMPLE[[0] * 6][INNER], atol=1e-3)


def test_flat_and_dark(register, arena, backend):
    for name, stack in (("raw", RAW), ("flats", FLATS), ("dark", DARK)):
        np.save(name, stack)
    flags = ["raw.npy", "--flat", "flats.npy", "--dark", "dark.npy", "--backend", backend, "--aligned"]
    result = register(*flags, "out.npy", "--plot", "drift.png")
    np.testing.assert_allclose(result.shift, drift(6), atol=0.05)
    assert "--flat is the mean of 2 frames of flats.npy" in result.err
    assert_corrected(np.load("out.npy"))
    Path("shifts.csv").write_text(result.out)
    assert arena("apply", "shifts.csv", *flags, "again.npy").status == 0
    assert_corrected(np.load("again.npy"))
    assert "swapped" in register("raw.npy", "--flat", "dark.npy", "--dark", "flats.npy").refusal


def test_a_beam_that_holds_the_frames_is_suspected(register):
    rng = np.random.default_rng(0)
    sample, beam = (ndimage.gaussian_filter(rng.normal(size=(88, 112)), width) for width in (3, 1))
    seen = np.array([sample[8 + dy :, 8 + dx :][:72, :96] for dy, dx in drift(6)]) / sample.std()
    np.save(
        "raw.npy",
        rng.poisson(2e4 * (1 + 0.2 * beam[:72, :96] / beam.std()) * (1 + 0.03 * seen)).astype("uint16"),
    )
    for flags in ([], ["--track", 1]):
        assert "try --flat" in register("raw.npy", *flags).err
    noise = np.random.default_rng(0).normal(0, 50, RAW.shape)
    np.save("still.npy", np.rint(BEAM * np.linspace(1, 0.5, 6)[:, None, None] + noise).astype("uint16"))
    assert len(register("still.npy").err.splitlines()) == 1


def test_each_channel_has_its_own_flat(register):
    beams = np.stack([BEAM, BEAM[::-1]])
    for name, stack in (("raw", SAMPLE[:, None] * beams), ("flat", beams), ("three", beams[[0, 1, 1]])):
        axes = "TCYX"[-stack.ndim :]
        tifffile.imwrite(f"{name}.tif", stack.astype("float32"), imagej=True, metadata={"axes": axes})
    flags = ["raw.tif", "--channel", 1, "--all-planes", "--aligned", "out.npy", "--flat"]
    np.testing.assert_allclose(register(*flags, "flat.tif").shift, drift(6), atol=0.05)
    for channel in range(2):
        assert_corrected(np.load("out.npy")[:, channel])
    assert "has 3 channels, but the frames have 2" in register(*flags, "three.tif").refusal
    deep = np.broadcast_to(beams[:, None], (2, 2, 3, *BEAM.shape))
    tifffile.imwrite("deep.ome.tif", deep, metadata={"axes": "TCZYX"})
    assert "has 3 depths" in register(*flags, "deep.ome.tif").refusal


def test_data_exchange_holds_its_own(register):
    with h5py.File("scan.h5", "w") as file:
        file["exchange/data"], file["exchange/data_white"], file["exchange/data_dark"] = RAW, FLATS, DARKS
    assert register("scan.h5", "--flat", "scan.h5", "--dark", "scan.h5", "--aligned", "out.npy").status == 0
    assert_corrected(np.load("out.npy"))
    with h5py.File("scan.h5", "a") as file:
        del file["exchange/data_dark"]
    said = register("scan.h5", "--flat", "scan.h5", "--dark", "scan.h5").err
    assert "--flat is the mean of 2 frames of /exchange/data_white in scan.h5" in said
    assert "warning: --dark is the mean of the frames themselves" in said


@pytest.fixture
def nxtomo(register):
    with h5py.File("scan.nx", "w") as file:
        detector = file.create_group("entry/instrument/detector")
        detector["data"] = np.concatenate([DARKS, FLATS[:1], RAW, FLATS[1:]])
        detector["image_key"] = [2, 2, 1, *[0] * 6, 1]
        file["entry/data/data"] = h5py.SoftLink("/entry/instrument/detector/data")
        file["entry/data"].attrs["signal"] = "data"
    return "marks frames 0-1 as dark and frames 2, 9 as flat"


def test_nxtomos_darks_and_flats_are_said_aloud(register, nxtomo):
    result = register("scan.nx")
    assert len(result.table) == 10
    assert f"{nxtomo}; they count as frames" in result.err
    assert result.err.endswith("try --flat scan.nx --dark scan.nx\n")
    with pytest.warns(UserWarning, match=nxtomo):
        open_stack("scan.nx").close()


@pytest.mark.parametrize("flags", ["", "--track 1"])
def test_nxtomo_corrects_itself(register, nxtomo, flags):
    result = register(
        "scan.nx", "--flat", "scan.nx", "--dark", "scan.nx", "--aligned", "out.npy", *flags.split()
    )
    assert nxtomo in result.err
    assert result.err.endswith("4 invalid (frames 0-2, 9)\n")
    np.testing.assert_allclose(result.shift[3:9] - result.shift[3], drift(6), atol=0.1)
    assert not result.shift[[0, 1, 2, 9]].any()
    if not flags:
        assert_corrected(np.load("out.npy")[3:9])
