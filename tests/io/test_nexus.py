"""What a NeXus file says of its data and of its detector's pixels."""

import h5py
import numpy as np
import pytest

from arena import register
from arena.io import open_stack
from tests.io.samples import COLUMNS, ROWS, assert_reads, assert_sure, drift, frames, refusal

DETECTOR = "entry/instrument/detector/"
GAPS = np.zeros((ROWS, COLUMNS), bool)
GAPS[30:34] = GAPS[:, 50:53] = True


@pytest.fixture
def save(tmp_path):
    """Names with an @ are attributes."""

    def write(contents):
        with h5py.File(tmp_path / "a.nxs", "w") as file:
            for name, value in contents.items():
                owner, _, attribute = name.partition("@")
                if attribute:
                    file[owner or "/"].attrs[attribute] = value
                else:
                    file[name] = value
        return tmp_path / "a.nxs"

    return write


def marked(stack, bad):
    if stack.dtype.name in ("int32", "uint32"):
        return np.where(bad, stack.dtype.type(np.iinfo(stack.dtype).max), stack)
    return np.where(bad, np.nan, stack).astype("float32")


@pytest.mark.parametrize(("dtype", "gap"), [("int32", 65535), ("uint32", 0), ("uint16", 0), ("float32", 0)])
def test_the_pixel_mask_gives_the_true_drift(save, dtype, gap):
    stack = np.where(GAPS, gap, frames(dtype=dtype) + 1000).astype(dtype)
    path = save(
        {
            "entry/data/data": stack,
            DETECTOR + "pixel_mask": GAPS.astype("uint32"),
            DETECTOR + "pixel_mask_applied": bool(gap),
        }
    )
    assert_sure(path, marked(stack, GAPS))
    assert_sure(path, GAPS[None].astype("uint32"), dataset=DETECTOR + "pixel_mask")
    with open_stack(path) as opened:
        np.testing.assert_allclose(register(opened[0], opened).shift, drift(6), atol=0.1)


def test_masks_add_up_and_their_high_bits_reject_nothing(save):
    first, second = np.zeros((2, ROWS, COLUMNS), "uint32")
    first[1], first[2], second[3] = 1 << 8, 1 << 31, 2
    masks = {DETECTOR + "pixel_mask": first, DETECTOR + "pixel_mask_2": second}
    path = save({"entry/data/data": frames()} | masks)
    bad = np.isin(np.arange(ROWS), (1, 3))[:, None]
    assert_sure(path, marked(frames(), bad))
    assert_sure(path, marked(frames(), bad).swapaxes(1, 2), axes="TXY")


def test_a_mask_for_each_frame_runs_across_an_eigers_parts(save):
    bad = np.zeros(frames().shape, bool)
    bad[2, 5], bad[5, 9] = True, True
    parts = {"entry/data/data_000001": frames()[:4], "entry/data/data_000002": frames()[4:]}
    assert_sure(save(parts | {DETECTOR + "pixel_mask": bad.astype("uint8")}), marked(frames(), bad))


@pytest.mark.parametrize(
    ("field", "value", "gap"),
    [
        ("detectorSpecific/pixel_mask", GAPS.astype("uint32"), 0),
        ("saturation_value", 120, 121),
        ("underload_value", [10], 9),
        ("bit_depth_readout", 16, 65535),
    ],
)
def test_other_ways_to_name_bad_pixels(save, field, value, gap):
    stack = np.where(GAPS, gap, frames(dtype="int32"))
    assert_sure(save({"entry/data/data": stack, DETECTOR + field: value}), marked(stack, GAPS))


def test_limits_that_say_nothing(save):
    limits = {DETECTOR + "saturation_value": 0, DETECTOR + "bit_depth_readout": 6}
    assert_sure(save({"entry/data/data": frames()} | limits), frames())
    corrected = frames(dtype="float32")
    assert_sure(save({"entry/data/data": corrected, DETECTOR + "saturation_value": 50}), corrected)


def test_each_detector_has_its_own_mask(save):
    contents = {"entry/data/data": h5py.SoftLink("/entry/optics/far/data")}
    for name, bad in (("far", GAPS), ("near", GAPS[::-1])):
        group = f"entry/optics/{name}"
        contents |= {f"{group}/data": frames(), f"{group}/pixel_mask": bad, f"{group}@NX_class": "NXdetector"}
    path = save(contents | {"entry/optics@NX_class": "NXinstrument", "entry/sum": frames()})
    assert_sure(path, marked(frames(), GAPS), dataset="entry/data/data")
    assert_sure(path, marked(frames(), GAPS[::-1]), dataset="entry/optics/near/data")
    with pytest.warns(UserWarning, match="several detectors"):
        assert_reads(path, frames(), dataset="entry/sum")


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (GAPS[:50], "does not fit"),
        (np.ones_like(GAPS), "rejects every pixel"),
        (h5py.ExternalLink("gone.h5", "mask"), "leads nowhere"),
    ],
)
def test_a_mask_that_cannot_be_used_is_announced(save, mask, cause):
    with pytest.warns(UserWarning, match=f"{cause}.*was not used"):
        assert_reads(save({"entry/data/data": frames(), DETECTOR + "pixel_mask": mask}), frames())


@pytest.mark.parametrize("text", [str, np.bytes_, lambda word: np.array([word], "S")])
@pytest.mark.parametrize("preview", [frames(seed=1)[0], frames(seed=1)], ids=["image", "stack"])
def test_the_default_outranks_a_guess_from_the_path(save, text, preview):
    contents = {"entry/flat_corrected/data": frames(), "entry/preview/data": preview}
    names = {"@default": "entry", "entry@default": "flat_corrected"}
    names |= {"entry/flat_corrected@signal": "data", "entry/preview@signal": "data"}
    path = save(contents | {name: text(word) for name, word in names.items()})
    assert_sure(path, frames())
    assert_sure(path, frames(), dataset="entry")


@pytest.mark.parametrize("one", [1, "1", [1]])
def test_the_older_signal(save, one):
    contents = {"entry/data/dark_field": frames(), "entry/data/monitor": frames(seed=1)}
    marks = {"entry/data/dark_field@signal": one, "entry/data/monitor@signal": 2}
    assert_sure(save(contents | marks), frames())


@pytest.mark.parametrize("default", ["sum", "gone", ".", ""])
def test_a_default_that_leads_to_no_stack(save, default):
    contents = {"entry/raw/data": frames(), "entry/sum/data": frames()[0], "entry/sum@signal": "data"}
    contents |= {"@default": "entry", "entry@default": default}
    assert_sure(save(contents), frames())
    assert "several stacks" in refusal(save(contents | {"entry/other": frames()}))


def test_joining_the_datasets_of_two_positions_is_announced(save):
    path = save({f"p{number // 3}_t{number % 3}": frame for number, frame in enumerate(frames())})
    with pytest.warns(UserWarning, match="joined the 6 datasets"):
        assert_reads(path, frames())
