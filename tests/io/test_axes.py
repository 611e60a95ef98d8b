"""The user's axes outrank a file's labels, which outrank a guess."""

import itertools
import pickle

import h5py
import numpy as np
import pytest
import tifffile

from arena.io import open_stack
from tests.io.samples import assert_reads, assert_sure, frames, refusal, save_pictures

MOVIE = frames(20)


def stored_as(axes, movie=MOVIE):
    return np.ascontiguousarray(movie.transpose(["TYX".index(axis) for axis in axes]))


def save(path, array):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["data"] = array
    elif path.suffix == ".fits":
        pytest.importorskip("astropy.io.fits").writeto(path, array)
    elif path.suffix == ".zarr":
        pytest.importorskip("zarr").save_array(path, array)
    else:
        {".npy": np.save, ".npz": np.savez_compressed, ".tif": tifffile.imwrite}[path.suffix](path, array)
    return path


@pytest.fixture(params=["npy", "npz", "tif", "h5", "fits", "zarr"])
def path(request, tmp_path):
    return tmp_path / f"a.{request.param}"


@pytest.mark.parametrize("axes", list(map("".join, itertools.permutations("TYX"))))
def test_any_order(path, axes):
    assert_sure(save(path, stored_as(axes)), MOVIE, axes=axes)


def test_an_unlikely_guess_is_announced(path):
    with pytest.warns(
        UserWarning, match="72x96x20 values were taken as TYX; if they are YXT, give --axes YXT"
    ):
        assert_reads(save(path, stored_as("YXT")), stored_as("YXT"))


@pytest.mark.parametrize("shape", [(20, 72, 96), (96, 72, 96), (64, 64, 64), (181, 2, 640), (2000, 32, 256)])
def test_a_likely_guess_is_not(tmp_path, shape):
    assert_sure(save(tmp_path / "a.npy", np.zeros(shape, bool)), np.zeros(shape, bool))


def test_three_frames_last_are_not_colours(tmp_path):
    path = save(tmp_path / "a.npy", stored_as("YXT", frames(3)))
    assert "--axes" in refusal(path)
    assert_sure(path, frames(3), axes="yxt")


def test_depth_channels_and_axes_of_length_one(tmp_path):
    assert_sure(save(tmp_path / "a.npy", stored_as("YXT")), MOVIE, axes="YXZ")
    assert_sure(save(tmp_path / "a.npy", stored_as("YXT")[None, :, :, None]), MOVIE, axes="YXT")
    depths = np.stack([frames(2, seed=seed) for seed in range(6)])
    assert_sure(save(tmp_path / "a.npy", depths), depths[4], axes="ZTYX", channel=4)


def test_time_may_run_across_files(tmp_path):
    save_pictures(tmp_path / "pictures", MOVIE)
    assert_sure(tmp_path / "pictures", MOVIE, axes="TYX")
    assert_sure(tmp_path / "pictures", MOVIE.swapaxes(1, 2), axes="TXY")
    for number, frame in enumerate(MOVIE):
        np.save(tmp_path / f"{number}.npy", [frame * 0] * 5 + [frame])
    assert_sure(tmp_path, MOVIE, axes="TCYX", channel=5)


def test_a_thumbnail_need_not_fit_the_axes(tmp_path):
    for part in (np.zeros((9, 12, 3), "uint8"), np.stack([MOVIE * 0, MOVIE])):
        tifffile.imwrite(tmp_path / "a.tif", part, append=True)
    assert_sure(tmp_path / "a.tif", MOVIE, axes="CTYX", channel=1)


def test_a_pickled_stack_keeps_its_axes(tmp_path):
    with open_stack(save(tmp_path / "a.npy", stored_as("XYT")), axes="XYT") as stack:
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack))[:], MOVIE)


@pytest.mark.parametrize("axes", ["", "TY", "TTYX", "YXS", "T,Y,X"])
def test_bad_axes(tmp_path, axes):
    assert f"cannot use {axes!r} as axes" in refusal(save(tmp_path / "a.npy", MOVIE), axes=axes)


def test_axes_of_the_wrong_number_or_type(tmp_path):
    path = save(tmp_path / "a.npy", MOVIE)
    assert "names 2 axes, but" in refusal(path, axes="YX")
    assert "a string" in refusal(path, TypeError, axes=(1, 2, 0))


def label(file, way, names):
    dataset = file["data"]
    if way == "labels":
        for axis, name in zip(dataset.dims, names, strict=True):
            axis.label = name
    elif way == "scales":
        for axis, name, size in zip(dataset.dims, names, dataset.shape, strict=True):
            if name != ".":
                file.create_dataset(name, data=np.arange(size)).make_scale()
                axis.attach_scale(file[name])
    elif way == "NXdata":
        file.attrs.update(signal="data", axes=np.array(names, "S"))
    else:
        dataset.attrs["axes"] = ":".join(names)


@pytest.mark.parametrize("way", ["labels", "scales", "NXdata", "attribute"])
@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ("y x t", "YXT"),
        ("X Y Time", "XYT"),
        ("row column energy", "YXT"),
        (". . time", "YXT"),
        ("x . .", "TYX"),
        ("theta z x", "TYX"),
    ],
)
def test_hdf5_labels(tmp_path, way, names, axes):
    path = save(tmp_path / "a.h5", stored_as(axes))
    with h5py.File(path, "a") as file:
        label(file, way, names.split())
    assert_sure(path, MOVIE)
    assert_sure(path, stored_as(axes), axes="TYX")


def test_a_fits_time_axis(tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    fits.writeto(tmp_path / "a.fits", stored_as("YXT"), fits.Header({"CTYPE1": "TIME"}))
    assert_sure(tmp_path / "a.fits", MOVIE)


def save_matlab(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = value.T
            file[name].attrs["MATLAB_class"] = np.bytes_(value.dtype.name)
        file["#refs#/a"] = MOVIE
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file, Platform: GLNXA64")
    return path


def test_matlab_is_column_major(tmp_path):
    path = tmp_path / "a.mat"
    assert_sure(save_matlab(path, movie=stored_as("YXT"), mean=MOVIE[0]), MOVIE)
    assert_sure(path, MOVIE[:1], dataset="mean")
    assert_sure(save_matlab(path, movie=np.stack([stored_as("YXT")] * 3, axis=2)), MOVIE)
    assert_sure(save_matlab(path, movie=MOVIE), MOVIE, axes="TYX")
    with pytest.warns(UserWarning, match="give --axes TYX"):
        assert_reads(path, MOVIE.transpose(2, 0, 1))


@pytest.mark.parametrize(
    "names",
    [("y (um)", "x (um)", "Time (s)"), ("y[px]", "x[px]", "t"), ("y_pixel", "x_pixel_offset", "energy")],
)
def test_labels_may_carry_units(tmp_path, names):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = stored_as("YXT")
        for dimension, name in zip(file["data"].dims, names, strict=True):
            dimension.label = name
    assert_sure(tmp_path / "a.h5", MOVIE)
