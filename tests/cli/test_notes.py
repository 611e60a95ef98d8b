"""What the command says of its guesses, and how --axes answers them."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.io.samples import drift, frames


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ("stack.npy --dataset /entry/data", "--dataset was not used"),
        ("stack.npy -o table.xlsx", "table.xlsx is plain CSV"),
        ("last.npy", "give --axes YXT"),
        ("channels.ome.tif", "joined as frames; --channel picks one"),
        ("many.ome.tif", "joined as frames; --channel picks one"),
    ],
)
def test_a_note(register, arguments, note):
    np.save("last.npy", frames(20).transpose(1, 2, 0))
    for name, count in (("channels", 3), ("many", 6)):
        tifffile.imwrite(f"{name}.ome.tif", frames(count), photometric="minisblack", metadata={"axes": "CYX"})
    result = register(*arguments.split())
    assert (result.status, result.err.count(note)) == (0, 1)


@pytest.mark.parametrize("axes", ["YXT", "xyt"])
def test_axes_also_serve_the_reference_and_the_mask(register, axes):
    stored = frames(20).transpose(["TYX".index(axis) for axis in axes.upper()])
    np.savez("last.npz", movie=stored, other=stored)
    np.save("reference.npy", stored[..., 1])
    tifffile.imwrite("mask.tif", np.ones(frames().shape[1:], "uint8"))
    flags = "--dataset movie --reference reference.npy --mask mask.tif --aligned out.npy"
    result = register("last.npz", "--axes", axes, *flags.split())
    np.testing.assert_allclose(result.shift, drift(20) - drift(20)[1], atol=0.1)
    assert len(result.err.splitlines()) == 1
    assert np.load("out.npy").shape == frames(20).shape


def test_nothing_is_written_into_a_zarr_input(register):
    pytest.importorskip("zarr").save_array("a.zarr", frames())
    np.testing.assert_allclose(register("a.zarr", "--aligned", "out.npy").shift, drift(6), atol=0.1)
    before = Path("a.zarr/zarr.json").read_bytes()
    assert "inside the input" in register("a.zarr", "-o", "a.zarr/zarr.json").refusal
    assert Path("a.zarr/zarr.json").read_bytes() == before
