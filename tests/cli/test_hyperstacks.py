"""Stacks with depth and channels: what is measured, and how every plane is written."""

import html
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from arena.io import writers
from tests.io.samples import drift, frames

INNER = np.s_[..., 10:-10, 10:-10]
# Time, depth, channel, rows, columns. Every plane is another texture, and all drift alike.
MOVIE = np.stack([[frames(seed=2 * z + c) for c in range(2)] for z in range(3)]).transpose(2, 0, 1, 3, 4)
NAMES = ['=GFP <"a" & {b}>', "核 µ"]
OME = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0, "TimeIncrement": 1.5}
CHOICE = ["--depth", "max", "--channel", 1]


def ordered(axes, movie=MOVIE):
    return movie.transpose(["TZCYX".index(axis) for axis in axes])


def save_ome(axes="TZCYX", **more):
    metadata = {"axes": axes, "Channel": {"Name": ["NAME", NAMES[1]]}, **OME, **more}
    tifffile.imwrite("in.ome.tif", ordered(axes), photometric="minisblack", metadata=metadata)
    # Not every release of tifffile can write that name.
    xml = tifffile.tiffcomment("in.ome.tif").replace("NAME", html.escape(NAMES[0]))
    tifffile.tiffcomment("in.ome.tif", xml.encode())
    return "in.ome.tif"


def save_imagej(**more):
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 2.0, "finterval": 1.5, "Labels": NAMES * 18, **more}
    tifffile.imwrite("in.tif", MOVIE, imagej=True, resolution=(4, 2), metadata=metadata)
    return "in.tif"


def save_zarr():
    group = pytest.importorskip("zarr").open_group("in.zarr", mode="w")
    group["0"] = ordered("TCZYX")
    axes = [{"name": "t", "type": "time", "unit": "second"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1.5, 1, 2, 0.5, 0.25]}]}
    channels = [{"label": name} for name in NAMES]
    group.attrs["ome"] = {
        "multiscales": [{"axes": axes, "datasets": [level]}],
        "omero": {"channels": channels},
    }
    return "in.zarr"


def read_back(name):
    """Axes, pixels, the sizes as in `OME`, and the channels' names, by the format's own library."""
    if name.endswith(".h5"):
        with h5py.File(name) as file:
            said = dict(file["data"].attrs)
            assert said["element_size_um"].tolist() == [2, 0.5, 0.25]
            return said["axes"], file["data"][:], {key: said[key] for key in OME}, list(said["ChannelNames"])
    with tifffile.TiffFile(name) as tiff:
        axes, pixels = tiff.series[0].axes, tiff.asarray()
        if ".ome." in name:
            said = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
            assert (said["PhysicalSizeXUnit"], said["TimeIncrementUnit"]) == ("µm", "s")
            return axes, pixels, {key: said[key] for key in OME}, [each["Name"] for each in said["Channel"]]
        said, (across, down) = tiff.imagej_metadata, tiff.pages[0].resolution
        assert (said["unit"], len(said["Labels"])) == ("um", 36)
        sizes = (1 / across, 1 / down, said["spacing"], said["finterval"])
        return axes, pixels, dict(zip(OME, sizes, strict=True)), said["Labels"][:2]


def assert_still(pixels, axes="TZCYX"):
    still = ordered(axes, MOVIE[[0] * 6])
    assert (pixels.shape, pixels.dtype) == (still.shape, still.dtype)
    np.testing.assert_allclose(pixels[INNER], still[INNER], atol=1)


@pytest.mark.parametrize("output", ["out.ome.tif", "out.tif", "out.h5"])
@pytest.mark.parametrize(
    ("save", "axes"), [(lambda: save_ome("CTZYX"), "CTZYX"), (save_imagej, "TZCYX"), (save_zarr, "TCZYX")]
)
def test_every_plane_is_moved_and_keeps_its_metadata(register, save, axes, output):
    result = register(save(), *CHOICE, "--all-planes", "--aligned", output)
    np.testing.assert_allclose(result.shift, drift(6), atol=0.05)
    found, pixels, sizes, names = read_back(output)
    assert (found, sizes, names) == ("TZCYX" if output == "out.tif" else axes, OME, NAMES)
    assert_still(pixels, found)


def test_metadata_survive_a_round_of_formats(register, arena):
    register(save_ome(), *CHOICE, "-o", "shifts.csv", "--all-planes", "--aligned", "a.h5")
    Path("none.csv").write_text("dy,dx\n" + "0,0\n" * 6)
    assert arena("apply", "none.csv", "a.h5", "--aligned", "b.tif", "--dtype", "int32").status == 0
    assert arena("apply", "none.csv", "b.tif", "--aligned", "c.ome.tif", "--dtype", "uint16").status == 0
    axes, pixels, *rest = read_back("c.ome.tif")
    assert (axes, *rest) == ("TZCYX", OME, NAMES)
    assert_still(pixels)


def test_units_are_kept_and_an_interval_may_come_from_the_planes(register):
    planes = {"DeltaT": np.repeat(np.arange(6) * 250.0, 6).tolist(), "DeltaTUnit": ["ms"] * 36}
    source = save_ome(TimeIncrement=None, Plane=planes, PhysicalSizeZUnit="Å")
    register(source, *CHOICE, "--all-planes", "--aligned", "out.tif")
    register("out.tif", *CHOICE, "--all-planes", "--aligned", "out.h5")
    with h5py.File("out.h5") as file:
        said = file["data"].attrs
        assert (said["TimeIncrement"], said["TimeIncrementUnit"]) == (250, "ms")
        assert (said["PhysicalSizeZUnit"], said["PhysicalSizeYUnit"]) == ("Å", "µm")


def test_a_time_lapse_saved_as_slices_keeps_its_interval(register):
    tifffile.imwrite("in.tif", frames(), imagej=True, metadata={"axes": "ZYX", "finterval": 2.5})
    assert register("in.tif", "--all-planes", "--aligned", "out.tif").status == 0
    with tifffile.TiffFile("out.tif") as tiff:
        assert (tiff.series[0].axes, tiff.imagej_metadata["finterval"]) == ("ZYX", 2.5)


def test_a_dm_file_keeps_its_pixel_size(arena, samples):
    pytest.importorskip("ncempy")
    Path("none.csv").write_text("dy,dx\n" + "0,0\n" * 66)
    flags = ["--interpolation", "nearest", "--aligned", "out.ome.tif"]
    assert arena("apply", "none.csv", samples / "electron/stack.dm4", *flags).status == 0
    said = tifffile.xml2dict(tifffile.tiffcomment("out.ome.tif"))["OME"]["Image"]["Pixels"]
    assert [said[f"PhysicalSize{key}"] for key in ("X", "XUnit", "Y", "YUnit")] == [2, "pm", 3, "nm"]


@pytest.mark.parametrize(("axes", "depth", "channel"), [("TZCYX", 2, 0), ("CTZYX", 1, 1)])
def test_without_depth_the_plane_that_is_measured_is_named(register, axes, depth, channel):
    result = register(save_ome(axes), "--channel", 4, "--aligned", "out.npy")
    assert f"--channel 4 is depth {depth} of channel {channel};" in result.err
    np.testing.assert_array_equal(np.load("out.npy")[0], MOVIE[0, depth, channel])


def test_what_a_format_cannot_hold_is_said(register):
    source = save_imagej(unit="furlong", Labels=["a\nimages=1", "b\0"] * 18)
    assert "no unit 'furlong'" in register(source, *CHOICE, "--all-planes", "--aligned", "a.ome.tif").err
    assert 'Name="a images=1"' in tifffile.tiffcomment("a.ome.tif")
    flags = [source, *CHOICE, "--all-planes", "--dtype", "int64", "--aligned"]
    assert "ImageJ has no int64" in register(*flags, "b.tif").err
    assert "OME has no int64" in register(*flags, "b.ome.tif").refusal


def test_a_large_imagej_file_lists_one_page(register, monkeypatch):
    monkeypatch.setattr(writers, "_CLASSIC_TIFF_BYTES", 1000)
    register(save_imagej(), *CHOICE, "--all-planes", "--aligned", "out.tif")
    with tifffile.TiffFile("out.tif") as tiff:
        assert (len(tiff.pages), tiff.is_bigtiff) == (1, False)
        assert_still(tiff.asarray())


@pytest.mark.parametrize(
    ("depth", "project"), [("mean", np.mean), ("max", np.max), (2, lambda z, _: z[:, 2])]
)
def test_depth_says_what_is_measured_and_written(register, depth, project):
    result = register(save_ome("TCZYX"), "--depth", depth, "--channel", 1, "--aligned", "out.npy")
    assert "--all-planes writes all 6 planes" in result.err
    np.testing.assert_allclose(np.load("out.npy")[5][INNER], project(MOVIE[:, :, 1], 1)[0][INNER], atol=1.5)


def test_a_projection_passes_over_missing_pixels(register):
    movie = MOVIE[:, :, 0].astype("float32")
    movie[:, 1] = np.nan
    np.save("holes.npy", movie)
    for depth in ("mean", "max"):
        np.testing.assert_allclose(register("holes.npy", "--depth", depth).shift, drift(6), atol=0.05)


@pytest.mark.parametrize("way", ["unlabelled", "files", "appended"])
def test_depth_without_labels(register, way):
    movie = np.concatenate([MOVIE[:4, :, 0], MOVIE[:4, :, 1]], axis=1)
    np.save("unlabelled", movie)
    Path("files").mkdir()
    for number, volume in enumerate(movie):
        tifffile.imwrite(f"files/t{number}.tif", volume)
        tifffile.imwrite("appended.tif", volume, append=True)
    source = next(Path().glob(f"{way}*"))
    result = register(source, "--depth", "mean", "--all-planes", "--aligned", "out.tif")
    np.testing.assert_allclose(result.shift, drift(4), atol=0.05)
    with tifffile.TiffFile("out.tif") as tiff:
        assert (tiff.series[0].axes, tiff.series[0].shape) == ("TZYX", movie.shape)


@pytest.mark.parametrize(("axes", "dtype"), [("ZCYX", "uint16"), ("TYXS", "uint8")])
def test_slices_stay_slices_and_colours_stay_colours(register, axes, dtype):
    movie = np.moveaxis(MOVIE[:, :, 0], 1, -1 if "S" in axes else 1).astype(dtype)
    tifffile.imwrite("in.tif", movie, imagej=True, metadata={"axes": axes})
    assert register("in.tif", "--channel", 2, "--all-planes", "--aligned", "out.tif").status == 0
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.series[0].axes == axes
        last = np.moveaxis(tiff.asarray()[5], -1 if "S" in axes else 0, 0)
    np.testing.assert_allclose(last[INNER], MOVIE[0, :, 0][INNER], atol=1)


def test_volumes(register, arena, backend):
    scene = 3000 + 3000 * ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(2, 30, 50, 50)), 1.2, axes=(1, 2, 3)
    )
    shifts = [(0, 0, 0), (2, -1, 3), (-1, 2, 0)]
    movie = np.array(
        [scene[:, 3 + z : 27 + z, 4 + y : 44 + y, 4 + x : 44 + x] for z, y, x in shifts], "uint16"
    )
    tifffile.imwrite("in.ome.tif", movie, metadata={"axes": "TCZYX", **OME})
    np.save("first.npy", movie[0, 0])
    np.save("mask.npy", np.arange(1600).reshape(40, 40) > 80)
    flags = "--depth volume --channel 0 --reference first.npy --mask mask.npy --max-shift 4,5,5 --plot a.png"
    result = register("in.ome.tif", *flags.split(), "--aligned", "one.ome.tif", "--backend", backend)
    assert result.out.startswith("frame,dz,dy,dx,sigma,score,valid\n")
    np.testing.assert_allclose(np.column_stack([result.table["dz"], result.shift]), shifts, atol=0.05)
    Path("shifts.csv").write_text(result.out)
    assert (
        arena("apply", "shifts.csv", "in.ome.tif", "--aligned", "all.npy", "--backend", backend).status == 0
    )
    inner = np.s_[..., 4:-4, 5:-5, 5:-5]
    np.testing.assert_allclose(np.load("all.npy")[inner], movie[[0, 0, 0]][inner], atol=10)
    np.testing.assert_allclose(tifffile.imread("one.ome.tif"), np.load("all.npy")[:, 0], atol=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.ome.tif", "has 3 depths and 2 channels"),
        ("in.ome.tif --depth max", "--channel 0 or --channel 1"),
        ("in.ome.tif --depth 3 --channel 0", "--depth takes 0 to 2"),
        ("in.ome.tif --depth max --channel 2", "--channel takes 0 to 1"),
        ("in.ome.tif flat.npy --depth max --channel 0 --axes TZCYX", "all frames must have the same"),
        ("stack.npy --depth mean", "has no depth"),
    ],
)
def test_a_choice_that_is_missing_or_wrong(register, arguments, cause):
    save_ome()
    np.save("flat.npy", MOVIE[:, :2])
    assert cause in register(*arguments.split()).refusal
