import ntpath
import os
import re
import shlex
import struct
import types
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from arena.io import open_stack
from arena.io import paths as naming
from tests.io.samples import assert_reads, assert_sure, cut, frames, refusal, save_pictures

GREY = frames(12, "uint8")


@pytest.mark.parametrize(
    "name", ["im_{}.png", "IM{}.PNG", "{}.TIF", "scan2 [a] $x$ µ ({}).png", "im{}.bmp", "day 3-{:03}.tiff"]
)
def test_numbered_files_come_in_natural_order(tmp_path, name):
    folder = tmp_path / "run [1] é"
    paths = save_pictures(folder, GREY, name)
    for source in (folder, str(folder), folder / "*", paths, iter(paths)):
        assert_reads(source, GREY)


@pytest.mark.parametrize(
    "names",
    [
        "t_0 t_0.25 t_0.5 t_1 t_1.125",
        "tilt_-10.50 tilt_-0.50 tilt_-0.25 tilt_0.00 tilt_3.00",
        "ts_001_0.0 ts_002_3.0 ts_003_-3.0 ts_004_6.0",
        "im_1.2 im_1.9 im_1.10 im_1.11 im_2.1",
        "im_-1 im_-2 im_-10",
        "c1 c2 c10",
    ],
)
def test_numbers_with_signs_and_fractions(tmp_path, names):
    for name, frame in zip(names.split(), GREY, strict=False):
        Image.fromarray(frame).save(tmp_path / f"{name}.png")
    for source in (tmp_path, tmp_path / "*"):
        assert_sure(source, GREY[: len(names.split())])


@pytest.mark.parametrize(
    "names",
    [
        ("t{}_ch00.png", "t{}_ch01.png"),
        ("img_channel000_time{:03}.png", "img_channel001_time{:03}.png"),
        ("tomo_{}.png", "tomo_dark_{}.png"),
        ("tomo_{}.png", "tomo_{}_dark.png"),
        ("it's [a] #{}.png", "$b {}.png"),
    ],
)
def test_each_offered_pattern_selects_one_series(tmp_path, names):
    save_pictures(tmp_path, GREY[:7], names[0])
    save_pictures(tmp_path, GREY[7:], names[1])
    offered = {int(count): text for text, count in re.findall(r"[:,] ('.+?') \((\d+)\)", refusal(tmp_path))}
    assert_reads(shlex.split(offered[7]), GREY[:7])
    assert_reads(shlex.split(offered[5]), GREY[7:])


def test_a_list_keeps_its_order_and_may_mix_sources(tmp_path):
    paths = save_pictures(tmp_path / "a", GREY[:3])
    np.save(tmp_path / "more.npy", GREY[3:])
    assert_reads(paths[::-1], GREY[2::-1])
    assert_reads([tmp_path / "a", tmp_path / "more.npy"], GREY)


def test_stray_files_are_left_out(tmp_path):
    save_pictures(tmp_path, GREY)
    for name in (
        "notes.txt",
        "Thumbs.db",
        ".DS_Store",
        "._im_3.png",
        "shifts.csv",
        "preview.jpg",
        "dark.png",
    ):
        (tmp_path / name).write_bytes(b"stray")
    (tmp_path / "im_99.png").mkdir()
    assert_reads(tmp_path, GREY)


def test_unnumbered_files_come_by_name(tmp_path):
    for name, frame in zip("aBc", GREY, strict=False):
        Image.fromarray(frame).save(tmp_path / f"{name}.png")
    assert_reads(tmp_path, GREY[:3])


@pytest.mark.parametrize(("other", "pattern"), [("dark_{}.png", "dark_*.png"), ("im_{}.jpg", "im_*.jpg")])
def test_two_series_in_a_folder_are_listed(tmp_path, other, pattern):
    save_pictures(tmp_path, GREY)
    save_pictures(tmp_path, GREY[:3], other)
    message = refusal(tmp_path)
    assert f"{pattern}' (3)" in message
    assert "im_*.png' (12)" in message
    assert_reads(tmp_path / "im_*.png", GREY)


def test_a_folder_of_stacks(tmp_path):
    stack = frames(13)
    for number in range(3):
        tifffile.imwrite(tmp_path / f"part{number}.tif", stack[5 * number :][:5], photometric="minisblack")
    assert_reads(tmp_path, stack)


def test_nothing_to_read(tmp_path):
    assert "holds no images" in refusal(tmp_path)
    assert "gone.tif" in refusal(tmp_path / "gone.tif", FileNotFoundError)
    assert "matches" in refusal(tmp_path / "*.tif", FileNotFoundError)
    assert "empty" in refusal([])


def test_sixteen_bit_png(tmp_path):
    save_pictures(tmp_path, frames() * 500)
    assert_reads(tmp_path, frames() * 500)


@pytest.mark.parametrize("samples", [2, 3, 4])
def test_sixteen_bit_colour_png_keeps_its_low_byte(tmp_path, samples):
    imagecodecs = pytest.importorskip("imagecodecs")
    for number, frame in enumerate(frames()):
        (tmp_path / f"{number}.png").write_bytes(imagecodecs.png_encode(np.stack([frame] * samples, -1)))
    assert_reads(tmp_path, frames())


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_grey_saved_as_colour(tmp_path, mode, suffix):
    for number, frame in enumerate(GREY):
        image = Image.fromarray(frame).convert("RGB")
        image = image.quantize(256) if mode == "P" else image.convert(mode)
        if "A" in mode:
            image.putalpha(Image.fromarray(frame[::-1]))
        image.save(tmp_path / f"{number}.{suffix}")
    assert_reads(tmp_path, GREY)


def test_colour_needs_a_channel_even_after_a_black_frame(tmp_path):
    colour = np.stack([GREY // 2, GREY, GREY // 3], axis=-1)
    colour[0] = 0
    save_pictures(tmp_path, colour)
    assert "--channel 0 or --channel 1 or --channel 2" in refusal(tmp_path)
    assert_reads(tmp_path, colour[..., 1], channel=1)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_grey_under_a_tint_is_the_mean_of_its_colours(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 4, (*GREY.shape, 3))
    tinted = (GREY[..., None] * (1.5, 1.2, 0.6) + noise).astype("uint8")
    tinted[7] = noise[7]
    save_pictures(tmp_path, tinted, "{}." + suffix)
    assert_reads(tmp_path, np.rint(tinted.mean(axis=-1)).astype("uint8"))
    assert_reads(tmp_path, tinted[..., 2], channel=2)


@pytest.mark.parametrize("kind", ["several hues", "faint and unrelated"])
def test_real_colour_needs_a_channel(tmp_path, kind):
    if kind == "several hues":
        colour = np.stack([GREY, GREY, GREY + np.arange(GREY.shape[2], dtype="uint8") // 2], axis=-1)
    else:
        colour = np.stack([200 + frames(12, "uint8", seed=seed) // 8 for seed in range(3)], axis=-1)
    save_pictures(tmp_path, np.concatenate([colour, np.full_like(colour[..., :1], 255)], axis=-1))
    assert refusal(tmp_path).endswith("--channel 0 or --channel 1 or --channel 2")


@pytest.mark.parametrize("samples", [None, 3])
def test_jpeg(tmp_path, samples):
    save_pictures(tmp_path, np.stack([GREY] * samples, -1) if samples else GREY, "{}.JPG", quality=100)
    with open_stack(tmp_path) as stack:
        np.testing.assert_allclose(stack[:], GREY, atol=2)


def test_an_animated_png(tmp_path):
    first, *rest = map(Image.fromarray, GREY)
    first.save(tmp_path / "movie.png", save_all=True, append_images=rest)
    assert_reads(tmp_path / "movie.png", GREY)


def test_content_counts_more_than_the_suffix(tmp_path):
    save_pictures(tmp_path, GREY, "{}.tif", format="png")
    assert_reads(tmp_path, GREY)


def test_mixed_types_are_widened(tmp_path):
    save_pictures(tmp_path, [GREY[0], frames()[1] * 500])
    assert_reads(tmp_path, np.stack([GREY[0], frames()[1] * 500]))


def test_mixed_sizes_name_both_files(tmp_path):
    save_pictures(tmp_path, [GREY[0], GREY[1], GREY[2, :50]])
    message = refusal(tmp_path)
    assert "im_2.png has frames of 50x96" in message
    assert "im_0.png has 72x96" in message


@pytest.mark.parametrize("length", [0, 20, 600])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_truncated_file_is_named(tmp_path, suffix, length):
    cut(save_pictures(tmp_path, GREY, "im_{}." + suffix)[7], length)
    assert f"im_7.{suffix} is {'truncated' if length else 'empty'}" in refusal(tmp_path)


def _claim_size(path, side):
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


def test_the_size_limit_is_ours_and_not_pillows(tmp_path):
    (path,) = save_pictures(tmp_path, GREY[:1])
    _claim_size(path, 16384)
    with open_stack(path) as stack:
        assert stack.shape == (1, 16384, 16384)
    _claim_size(path, 16385)
    assert "claims frames of 16385x16385" in refusal(path)


@pytest.mark.parametrize("names", [("P1_T{}.png", "P2_T{}.png"), ("z01/t{}.png", "z02/t{}.png")])
def test_joining_two_positions_is_announced(tmp_path, names):
    for name, part in zip(names, (GREY[:6], GREY[6:]), strict=True):
        save_pictures((tmp_path / name).parent, part, os.path.basename(name))
    for source in [tmp_path / "**" / "*.png"] + [tmp_path] * ("/" not in names[0]):
        with pytest.warns(UserWarning, match="joined the 12 files") as caught:
            assert_reads(source, GREY)
        offered = re.search(r"such as: ('.+?') \(6\)", str(caught[0].message))[1]
        assert_sure(shlex.split(offered), GREY[:6])


def test_a_pattern_that_joins_two_series_is_announced(tmp_path):
    save_pictures(tmp_path, GREY[:2], "dark_{}.png")
    save_pictures(tmp_path, GREY[2:], "tomo_{}.png")
    with pytest.warns(UserWarning, match=r"tomo_\*.png' \(10\)"):
        assert_reads(tmp_path / "*.png", GREY)


def test_results_beside_the_frames_are_not_a_second_series(tmp_path):
    for number, frame in enumerate(GREY):
        np.savez(tmp_path / f"im_{number}.npz", frame[::-1])
    assert_sure(tmp_path, GREY[:, ::-1])
    save_pictures(tmp_path, GREY)
    assert_sure(tmp_path, GREY)
    assert_sure(tmp_path / "im_*", GREY)


@pytest.mark.parametrize("pattern", [r"Q:\scan\*.tif", r"Q:*.tif", r"\\absent\share\scan\*.tif"])
def test_a_pattern_on_a_missing_windows_drive(tmp_path, monkeypatch, pattern):
    asked = []

    def is_folder(name):
        asked.append(name)
        assert len(asked) < 100
        return False

    monkeypatch.chdir(tmp_path)
    windows = types.SimpleNamespace(**vars(ntpath) | {"isdir": is_folder, "lexists": lambda name: False})
    monkeypatch.setattr(naming, "os", types.SimpleNamespace(path=windows))
    assert "No such file" in refusal(pattern, FileNotFoundError)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("hdf4.hdf", b"\x0e\x03\x13\x01"),
        ("webp.png", b"RIFF\0\0\0\0WEBP"),
        ("old.mat", b"MATLAB 5.0 MAT-file"),
        ("philips.rec", b"\x07\x01" * 20),
        ("brain.edf", b"0       patient"),
        ("watch.fit", b"\x0e\x10\0\0\0\0\0\0.FIT"),
        ("movie.avi", b"RIFF\0\0\0\0AVI "),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_file_of_another_format_is_not_called_corrupt(tmp_path, name, start):
    if library := {"rec": "mrcfile", "edf": "fabio", "fit": "astropy"}.get(name[-3:]):
        pytest.importorskip(library)
    (tmp_path / name).write_bytes(start + np.random.default_rng(0).bytes(4000))
    message = refusal(tmp_path / name).removeprefix(str(tmp_path))
    assert f"{name} is not a format that is read (TIFF, HDF5" in message
    assert "corrupt" not in message


@pytest.mark.parametrize("channel", range(4))
def test_any_colour_of_a_palette_can_be_chosen_even_if_it_is_grey(tmp_path, channel):
    from PIL import Image

    levels, expected = np.arange(255, -1, -1, dtype=np.uint8), []
    for number, frame in enumerate(frames(4, "uint8")):
        image = Image.fromarray(frame)
        image.putpalette(np.stack([levels, levels // (1 + number % 2), levels], axis=1).tobytes())
        image.save(
            path := tmp_path / f"{number}.png", **{"transparency": bytes(levels)} if number > 1 else {}
        )
        with Image.open(path) as saved:
            expected.append(np.asarray(saved.convert("RGBA"))[..., channel])
    assert_reads(tmp_path, np.array(expected), channel=channel)
