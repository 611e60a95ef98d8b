import struct
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.io.samples import COLUMNS, ROWS, assert_reads, assert_sure, cut, frames, refusal

FRAME_BYTES = ROWS * COLUMNS * 2


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stack.tif"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"metadata": None},
        {"compression": "zlib"},
        {"compression": "zlib", "predictor": True, "byteorder": ">"},
        {"tile": (32, 32)},
        {"truncate": True},
        {"imagej": True},
        {"imagej": True, "metadata": {"axes": "ZYX"}, "compression": "zlib"},
        {"imagej": True, "truncate": True, "byteorder": ">", "metadata": {"axes": "TYX"}},
        {"ome": True},
        {"ome": True, "metadata": {"axes": "TYX"}, "compression": "zlib"},
    ],
    ids=str,
)
def test_ways_of_saving_a_stack(path, options):
    tifffile.imwrite(path, frames(), **options)
    assert_reads(path, frames())


@pytest.mark.parametrize("compression", ["lzw", "zstd", "packbits"])
def test_compression(path, compression):
    pytest.importorskip("imagecodecs")
    tifffile.imwrite(path, frames(), compression=compression)
    assert_reads(path, frames())


@pytest.mark.parametrize(
    "options", [{}, {"metadata": None}, {"imagej": True}, {"compression": "zlib"}], ids=str
)
def test_written_frame_by_frame(path, options):
    for frame in frames():
        tifffile.imwrite(path, frame, append="force" if path.exists() else False, **options)
    assert_reads(path, frames())


def test_ome_written_frame_by_frame(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for frame in frames():
            writer.write(frame)
    assert_reads(path, frames())


def test_written_in_batches_of_which_some_are_tagged_rgb(path):
    stack = frames(11)
    with tifffile.TiffWriter(path) as writer:
        writer.write(stack[:3], photometric="rgb", planarconfig="separate")
        writer.write(stack[3:9])
        writer.write(stack[9])
        writer.write(stack[10:])
    assert_reads(path, stack)


@pytest.mark.parametrize("kind", [{}, {"imagej": True}], ids=str)
def test_a_description_copied_from_the_original(tmp_path, path, kind):
    tifffile.imwrite(path, frames(), **kind)
    copied = {"description": tifffile.tiffcomment(path), "metadata": None}
    for number, frame in enumerate(frames()):
        tifffile.imwrite(tmp_path / f"im{number}.tif", frame, **copied)
        Image.fromarray(frame).save(tmp_path / f"pillow{number}.tif", description=copied["description"])
    assert_reads(tmp_path / "im*", frames())
    assert_reads(tmp_path / "pillow*", frames())
    tifffile.imwrite(path, frames(5), **copied)
    with pytest.warns(UserWarning, match="does not match its pages"):
        assert_reads(path, frames(5))


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}], ids=str)
def test_joined_files_lose_no_frame(path, kind):
    tifffile.imwrite(path, frames(), **kind)
    tifffile.imwrite(path, frames(12), description=tifffile.tiffcomment(path), metadata=None)
    with pytest.warns(UserWarning, match="does not match its pages"):
        assert_reads(path, frames(12))


def test_a_file_that_was_never_closed(tmp_path, path):
    with tifffile.TiffWriter(tmp_path / "open.tif") as writer:
        for frame in frames():
            writer.write(frame, contiguous=True)
        writer.filehandle.flush()
        path.write_bytes((tmp_path / "open.tif").read_bytes())
    assert "truncated at frame 1" in refusal(path)


def test_reduced_copies_and_masks_are_not_frames(path):
    with tifffile.TiffWriter(path) as writer:
        for frame in frames():
            writer.write(frame, metadata=None)
            writer.write(frame[::2, ::2], subfiletype=1, metadata=None)
            writer.write(frame > 0, subfiletype=4, photometric="mask", metadata=None)
    assert_reads(path, frames())


def test_an_image_with_others_attached_is_whole(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(frames()[0], subifds=1)
        writer.write(frames()[1], subfiletype=1)
    assert_reads(path, frames(1))


def test_grey_saved_as_imagej_rgb(path):
    tifffile.imwrite(path, np.stack([frames(dtype="uint8")] * 3, axis=-1), imagej=True)
    assert_reads(path, frames(dtype="uint8"))


def test_written_by_pillow(path):
    first, *rest = map(Image.fromarray, frames())
    first.save(path, save_all=True, append_images=rest)
    assert_reads(path, frames())


@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.parametrize("metadata", [{}, None])
def test_three_or_four_frames_tagged_rgb(path, count, metadata):
    tifffile.imwrite(path, frames(count), photometric="rgb", planarconfig="separate", metadata=metadata)
    assert_reads(path, frames(count))
    assert_reads(path, frames(count)[1:2], channel=1)


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_grey_saved_as_rgb(tmp_path, path, planar):
    colour = np.stack([frames()] * 3, axis=-1 if planar == "contig" else 1)
    tifffile.imwrite(path, colour, photometric="rgb", planarconfig=planar)
    assert_reads(path, frames())
    for number, frame in enumerate(colour):
        tifffile.imwrite(tmp_path / f"im{number}.tif", frame, photometric="rgb", planarconfig=planar)
    assert_reads(tmp_path / "im*", frames())


@pytest.mark.parametrize(
    "kind", [{"ome": True}, {"imagej": True}, {}, {"ome": True, "compression": "zlib"}], ids=str
)
def test_channels_must_be_chosen(path, kind):
    tifffile.imwrite(path, np.stack([frames(seed=1), frames()], axis=1), metadata={"axes": "TCYX"}, **kind)
    assert "--channel 0 or --channel 1" in refusal(path)
    assert "no channel 2" in refusal(path, channel=2)
    assert_reads(path, frames(), channel=1)


def test_channels_before_time(path):
    tifffile.imwrite(
        path, np.stack([frames(2, seed=n) for n in range(3)]), ome=True, metadata={"axes": "CTYX"}
    )
    assert_reads(path, frames(2, seed=2), channel=2)


def test_depth_counts_among_the_channels_when_there_is_time(path):
    hyperstack = np.zeros((6, 3, 2, ROWS, COLUMNS), "uint16")
    hyperstack[:, 2, 0] = frames()
    tifffile.imwrite(path, hyperstack, imagej=True, metadata={"axes": "TZCYX"})
    assert "from 0 to 5" in refusal(path)
    assert_reads(path, frames(), channel=4)


def test_a_folder_with_two_channels_in_each_file(tmp_path):
    for number, pair in enumerate(zip(frames(), frames(seed=1), strict=True)):
        tifffile.imwrite(tmp_path / f"t{number}.ome.tif", np.stack(pair), metadata={"axes": "CYX"})
    assert "--channel" in refusal(tmp_path)
    assert_reads(tmp_path, frames(), channel=0)


def test_several_scenes_are_listed(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(frames(seed=1), metadata={"axes": "TYX"})
        writer.write(frames(5), metadata={"axes": "TYX"})
    assert "--dataset from: 0 (6x72x96), 1 (5x72x96)" in refusal(path)
    assert_reads(path, frames(5), dataset="1")


def test_pages_of_two_sizes_are_listed(path):
    for frame in [*frames(), *frames(2, shape=(64, 96))]:
        tifffile.imwrite(path, frame, append=True)
    assert "0 (6x72x96), 1 (2x64x96)" in refusal(path)


@pytest.mark.parametrize("position", [0, 1])
def test_a_thumbnail_is_passed_over(path, position):
    parts = [frames()]
    parts.insert(position, np.zeros((9, 12), "uint8"))
    for part in parts:
        tifffile.imwrite(path, part, append=True)
    assert_reads(path, frames())


def test_a_grey_palette_in_any_order(path):
    levels = np.random.default_rng(0).permutation(256)
    indices = np.argsort(levels).astype("uint8")[frames()]
    tifffile.imwrite(
        path, indices, photometric="palette", colormap=np.stack([levels * 257] * 3).astype("uint16")
    )
    assert_reads(path, frames(dtype="uint8"))


def test_pilatus_gaps_are_marked(path):
    frame = frames(1, "int32")
    frame[:, 30:33] = -1
    tifffile.imwrite(path, frame[0], description="# Detector: PILATUS 2M", metadata=None)
    assert_reads(path, np.where(frame < 0, np.iinfo("int32").max, frame))


def _save_ome_set(folder, stack):
    entries = "".join(
        f'<TiffData FirstT="{n}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="t{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in range(len(stack))
    )
    for number, frame in enumerate(stack):
        description = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{number}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
            f'Type="uint16" SizeX="{COLUMNS}" SizeY="{ROWS}" SizeC="1" SizeZ="1" SizeT="{len(stack)}">'
            f'<Channel ID="Channel:0:0" SamplesPerPixel="1"/>{entries}</Pixels></Image></OME>'
        )
        tifffile.imwrite(folder / f"t{number}.ome.tif", frame, description=description, metadata=None)


def test_an_ome_set_is_read_once_and_misses_no_file_silently(tmp_path):
    _save_ome_set(tmp_path, frames())
    assert_reads(tmp_path, frames())
    assert_reads(tmp_path / "t2.ome.tif", frames())
    (tmp_path / "t4.ome.tif").unlink()
    assert "frame 4" in refusal(tmp_path)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}], ids=str)
def test_truncated_within_the_pixels(path, options):
    tifffile.imwrite(path, frames(), **options)
    cut(path, int(4.5 * FRAME_BYTES))
    assert "stack.tif is truncated at frame 4" in refusal(path)


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("into", [-3, 10, 500])
def test_truncated_among_separate_pages(path, whole, into):
    for part in [frames()] if whole else frames():
        tifffile.imwrite(path, part, append=True, compression="zlib")
    with tifffile.TiffFile(path) as tiff:
        start = tiff.pages[4].offset
    cut(path, start + into)
    assert f"at frame {3 if into < 0 else 4}" in refusal(path)


def test_a_corrupt_page_is_named(path):
    tifffile.imwrite(path, frames(), compression="zlib")
    with tifffile.TiffFile(path) as tiff:
        start = tiff.pages[3].dataoffsets[0]
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(bytes(200))
    assert "stack.tif is truncated or corrupt at frame 3" in refusal(path)


def test_an_absurd_header_is_refused(path):
    tifffile.imwrite(path, frames()[0], metadata=None)
    with tifffile.TiffFile(path) as tiff:
        places = [tiff.pages.first.tags[name].valueoffset for name in ("ImageWidth", "ImageLength")]
    with open(path, "r+b") as file:
        for place in places:
            file.seek(place)
            file.write(struct.pack("<I", 2_000_000))
    message = refusal(path)
    assert "2000000x2000000" in message
    assert "16384x16384" in message


def test_a_missing_library_is_named(path, monkeypatch):
    tifffile.imwrite(path, frames())
    monkeypatch.setitem(sys.modules, "tifffile", None)
    assert "pip install tifffile" in refusal(path, ImportError)


def _save_two_channel_set(folder, channels, all_describe):
    """A file for each time and channel."""
    places = [(time, channel) for time in range(len(channels[0])) for channel in range(2)]
    entries = "".join(
        f'<TiffData FirstT="{t}" FirstC="{c}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="t{t}_c{c}.ome.tif">urn:uuid:{t}-{c}</UUID></TiffData>'
        for t, c in places
    )
    image = (
        f'<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="{COLUMNS}" '
        f'SizeY="{ROWS}" SizeC="2" SizeZ="1" SizeT="{len(channels[0])}">{entries}</Pixels></Image>'
    )
    for t, c in places:
        body = image if all_describe or t == c == 0 else '<BinaryOnly MetadataFile="t0_c0.ome.tif"/>'
        description = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{t}-{c}">{body}</OME>'
        )
        tifffile.imwrite(
            folder / f"t{t}_c{c}.ome.tif", channels[c][t], description=description, metadata=None
        )


@pytest.mark.parametrize("all_describe", [False, True])
def test_a_pattern_for_part_of_an_ome_set_gives_the_matching_frames(tmp_path, all_describe):
    channels = [frames(), frames(seed=1)]
    _save_two_channel_set(tmp_path, channels, all_describe)
    assert_sure(tmp_path / "*_c0*", channels[0])
    assert_sure(tmp_path / "*_c1*", channels[1])
    assert_sure(tmp_path / "t[023]_c0*", channels[0][[0, 2, 3]])
    assert_sure(tmp_path / "t[0-3]_*", channels[1][:4], channel=1)
    assert_sure(tmp_path / "*", channels[1], channel=1)
    assert_sure(tmp_path / "t0_c0.ome.tif", channels[1], channel=1)


def test_channels_that_are_joined_as_frames_are_announced(path):
    tifffile.imwrite(path, frames(3), ome=True, metadata={"axes": "CYX"}, photometric="minisblack")
    with pytest.warns(UserWarning, match="3 channels and one time point.*joined as frames; --channel"):
        assert_reads(path, frames(3))
    assert_sure(path, frames(3)[1:2], channel=1)
    assert_sure(path, frames(3), axes="TYX")
    assert "--channel 2" in refusal(path, axes="CYX")


def test_an_unknown_compression_is_not_called_corrupt(path):
    tifffile.imwrite(path, frames()[0])
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(32809)
    assert "stored in a way that is not read" in refusal(path)
