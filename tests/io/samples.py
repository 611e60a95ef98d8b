"""Small drifting stacks, and ways to save them."""

import warnings

import numpy as np
import pytest
from scipy import ndimage

from arena.io import open_stack

ROWS, COLUMNS = 72, 96


def drift(count):
    """The known whole-pixel shifts of `frames(count)`."""
    steps = np.arange(count)
    return np.stack([steps % 7, -(steps % 5)], axis=1)


def frames(count=6, dtype="uint16", shape=(ROWS, COLUMNS), seed=0):
    """Crops of one texture, with values from 10 to 120, which every dtype holds."""
    noise = np.random.default_rng(seed).normal(size=(shape[0] + 16, shape[1] + 16))
    texture = ndimage.gaussian_filter(noise, 1.5)
    texture = np.rint(10 + 110 * (texture - texture.min()) / np.ptp(texture)).astype(dtype)
    return np.stack([texture[8 + dy :, 8 + dx :][: shape[0], : shape[1]] for dy, dx in drift(count)]).astype(
        dtype
    )


def assert_reads(source, expected, **options):
    with open_stack(source, **options) as stack:
        assert stack.shape == expected.shape
        assert stack.dtype == expected.dtype.newbyteorder("=")
        np.testing.assert_array_equal(stack[:], expected)
        np.testing.assert_array_equal(stack[-1], expected[-1])
        np.testing.assert_array_equal(stack[1:3], expected[1:3])


def assert_sure(source, expected, **options):
    """As `assert_reads`, and without a warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert_reads(source, expected, **options)


def refusal(source, error=ValueError, **options):
    """The message with which opening or reading `source` fails."""
    with pytest.raises(error) as caught, open_stack(source, **options) as stack:
        stack[:]
    return str(caught.value)


def cut(path, length):
    """Keep a file's first `length` bytes, or drop its last ones if that is negative."""
    path.write_bytes(path.read_bytes()[:length])


def save_pictures(folder, stack, name="im_{}.png", **options):
    from PIL import Image

    folder.mkdir(exist_ok=True)
    paths = [folder / name.format(number) for number in range(len(stack))]
    for path, frame in zip(paths, stack, strict=True):
        Image.fromarray(frame).save(path, **options)
    return paths
