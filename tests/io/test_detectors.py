"""EDF, CBF, MRC and FITS."""

import gzip
import sys

import numpy as np
import pytest

from arena.io import open_stack
from tests.io.samples import assert_reads, cut, frames, refusal

BAD = np.zeros(frames().shape, bool)
BAD[:, 30:33] = BAD[:, 5, 7] = True


def save_edf(path, stack, header=None):
    image = pytest.importorskip("fabio.edfimage").EdfImage(data=stack[0], header=header)
    for frame in stack[1:]:
        image.append_frame(data=frame, header=header)
    image.write(str(path))
    return path


def save_cbf(folder, stack):
    paths = [folder / f"im_{number}.cbf" for number in range(len(stack))]
    for path, frame in zip(paths, stack, strict=True):
        pytest.importorskip("fabio.cbfimage").CbfImage(data=frame).write(str(path))
    return paths


def save_mrc(path, stack):
    with pytest.importorskip("mrcfile").new(path, stack) as file:
        file.set_extended_header(np.zeros(100, "V1"))
    return path


@pytest.fixture
def fits():
    return pytest.importorskip("astropy.io.fits")


@pytest.mark.parametrize("name", ["all.edf", "all.EDF", "all #1.edf", "all.edf.gz"])
def test_every_frame_of_an_edf_is_read(tmp_path, name):
    assert_reads(save_edf(tmp_path / name, frames()), frames())


@pytest.mark.parametrize(
    ("dtype", "code", "header", "read_as"),
    [
        ("int32", -1, None, np.int32(2**31 - 1)),
        ("uint32", 2**32 - 1, None, np.uint32(2**32 - 1)),
        ("uint16", 65535, None, np.float32("nan")),
        ("int16", -2, None, np.float32("nan")),
        ("float32", -1, None, np.float32("nan")),
        ("float32", 9999.5, {"Dummy": "9999", "DDummy": "1"}, np.float32("nan")),
    ],
)
def test_bad_pixels_in_edf(tmp_path, dtype, code, header, read_as):
    stack = frames(dtype=dtype)
    stack[BAD] = code
    assert_reads(save_edf(tmp_path / "a.edf", stack, header), np.where(BAD, read_as, stack))


def test_bad_pixels_survive_the_widening_of_mixed_types(tmp_path):
    save_edf(tmp_path / "0.edf", np.where(BAD, -1, frames(dtype="int32"))[:3])
    save_edf(tmp_path / "1.edf", np.where(BAD, 2**32 - 1, frames(dtype="uint32"))[3:])
    assert_reads(tmp_path, np.where(BAD, np.nan, frames(dtype="float64")))


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_dark_subtracted_values_are_not_bad(tmp_path, dtype):
    stack = frames(dtype=dtype) - 60
    assert_reads(save_edf(tmp_path / "a.edf", stack), stack)


@pytest.mark.parametrize(("lost", "frame"), [(10, 5), (frames()[0].nbytes + 100, 5), (20_000, 4)])
def test_truncated_edf(tmp_path, lost, frame):
    cut(save_edf(tmp_path / "a.edf", frames()), -lost)
    assert f"a.edf is truncated at frame {frame}" in refusal(tmp_path / "a.edf")


def test_gaps_and_dead_pixels_in_cbf(tmp_path):
    stack = frames(dtype="int32")
    stack[BAD], stack[:, 5, 7] = -1, -2
    save_cbf(tmp_path, stack)
    assert_reads(tmp_path, np.where(BAD, np.int32(2**31 - 1), stack))


@pytest.mark.parametrize("length", [30, 350, 3000])
def test_truncated_cbf(tmp_path, length):
    cut(save_cbf(tmp_path, frames(dtype="int32"))[2], length)
    assert "im_2.cbf is truncated" in refusal(tmp_path)


def test_a_wrong_checksum_in_cbf(tmp_path):
    (path,) = save_cbf(tmp_path, frames(1, "int32"))
    data = bytearray(path.read_bytes())
    data[3000] ^= 1
    path.write_bytes(data)
    assert "checksum" in refusal(path)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16", ">f4"])
def test_mrc(tmp_path, dtype):
    stack = (frames(dtype="int16") - (0 if dtype == "uint16" else 60)).astype(dtype)
    assert_reads(save_mrc(tmp_path / "a.mrc", stack), stack)


def test_unsigned_bytes_from_imod(tmp_path):
    stack = frames(dtype="uint8") * 2
    with pytest.importorskip("mrcfile").new(tmp_path / "tilts.preali", stack.view("int8")) as file:
        file.header.dmin, file.header.dmax = stack.min(), stack.max()
    assert_reads(tmp_path / "tilts.preali", stack)


def test_the_planes_of_colour_fits_are_not_frames(tmp_path, fits):
    for number, planes in enumerate(zip(frames(seed=1), frames(), frames(seed=2), strict=True)):
        fits.writeto(tmp_path / f"{number}.fits", np.stack(planes))
    assert "--channel 1" in refusal(tmp_path)
    assert_reads(tmp_path, frames(), channel=1)


def test_mrc_without_its_map_id(tmp_path):
    path = save_mrc(tmp_path / "a.mrcs", frames())
    with open(path, "r+b") as file:
        file.seek(208)
        file.write(bytes(8))
    with pytest.warns(RuntimeWarning):
        assert_reads(path, frames())


def test_truncated_mrc(tmp_path):
    cut(save_mrc(tmp_path / "a.mrc", frames()), -20_000)
    assert "a.mrc is truncated at frame 4" in refusal(tmp_path / "a.mrc")


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "uint32", "float32", "float64"])
@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_a_fits_cube(tmp_path, fits, dtype, name):
    stack = frames(dtype=dtype)
    if stack.dtype.kind == "f":
        stack[BAD] = np.nan
    fits.writeto(tmp_path / name, stack)
    assert_reads(tmp_path / name, stack)


def test_a_zipped_fits_cube_is_not_unzipped_anew_for_each_frame(tmp_path, fits, monkeypatch):
    fits.writeto(tmp_path / "a.fits.gz", frames(20))
    places, seek = [], gzip.GzipFile.seek
    with open_stack(tmp_path / "a.fits.gz") as stack:
        monkeypatch.setattr(gzip.GzipFile, "seek", lambda file, at: places.append(at) or seek(file, at))
        np.testing.assert_array_equal(list(stack), frames(20))
    assert places
    assert places == sorted(places)


def test_a_truncated_zipped_fits_cube(tmp_path, fits):
    fits.writeto(tmp_path / "a.fits.gz", frames())
    cut(tmp_path / "a.fits.gz", -2000)
    assert "a.fits.gz is truncated" in refusal(tmp_path / "a.fits.gz")


@pytest.mark.parametrize(("scale", "zero"), [(1, 0), (1, 32768), (0.5, 100)])
@pytest.mark.parametrize("blank", [-32768, 0])
def test_fits_scaling_and_blanks(tmp_path, fits, scale, zero, blank):
    hdu = fits.PrimaryHDU(np.where(BAD, blank, frames(dtype="int16")))
    hdu.header.update(BSCALE=scale, BZERO=zero, BLANK=blank)
    hdu.writeto(tmp_path / "a.fits")
    assert_reads(tmp_path / "a.fits", np.where(BAD, np.nan, frames(dtype="float32") * scale + zero))


def test_compressed_fits(tmp_path, fits):
    fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(frames())]).writeto(tmp_path / "a.fits.fz")
    assert_reads(tmp_path / "a.fits.fz", frames())


def test_one_fits_extension_for_each_frame(tmp_path, fits):
    path = tmp_path / "a.fits"
    fits.HDUList([fits.PrimaryHDU(frames()[0]), *map(fits.ImageHDU, frames()[1:])]).writeto(path)
    assert_reads(path, frames())
    with fits.open(path) as hdus:
        place = hdus[4].fileinfo()
    for length in (place["datLoc"] + 100, place["hdrLoc"] + 100):
        cut(path, length)
        with pytest.warns(UserWarning, match="truncated|Error validating"):
            assert "a.fits is truncated at frame 4" in refusal(path)


def test_named_fits_extensions(tmp_path, fits):
    named = {"SCI": frames(), "ERR": frames(seed=1), "OTHER": frames(seed=2)}
    hdus = [fits.PrimaryHDU(), *(fits.ImageHDU(stack, name=name) for name, stack in named.items())]
    fits.HDUList(hdus[:3]).writeto(tmp_path / "a.fits")
    fits.HDUList(hdus).writeto(tmp_path / "b.fits")
    assert_reads(tmp_path / "a.fits", frames())
    assert "--dataset from: SCI" in refusal(tmp_path / "b.fits")
    assert_reads(tmp_path / "b.fits", frames(seed=2), dataset="OTHER")


def test_a_truncated_fits_cube(tmp_path, fits):
    fits.writeto(tmp_path / "a.fits", frames())
    cut(tmp_path / "a.fits", 2880 + int(3.5 * frames()[0].nbytes))
    with pytest.warns(UserWarning, match="truncated"):
        assert "a.fits is truncated at frame 3" in refusal(tmp_path / "a.fits")


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("a.edf", "fabio.edfimage"),
        ("a.cbf", "fabio.cbfimage"),
        ("a.mrc", "mrcfile"),
        ("a.fits", "astropy.io.fits"),
    ],
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, name, module):
    (tmp_path / name).write_bytes(bytes(2000))
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install {module.partition('.')[0]}" in refusal(tmp_path / name, ImportError)
