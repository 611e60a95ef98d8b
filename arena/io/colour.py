"""Colour pictures that are really grey. Planes are (colour, row, column)."""

import math

import numpy as np

from arena.io.lazy_arrays import Pixels
from arena.layout import working_dtype

RGB = 3

_SAMPLED_SIDE = 256
_LEAST_CORRELATION = 0.6
# How far a colour may stray from its usual share of the brightness, relative to the mean brightness.
_MOST_HUE_SPREAD = 0.05


def are_equal(planes: Pixels) -> bool:
    return all(np.array_equal(planes[0], plane, equal_nan=True) for plane in planes[1:])


def is_tinted(planes: Pixels) -> bool:
    """Whether red, green and blue show one scene in one hue, as a colour camera on a microscope does."""
    row_step, column_step = (math.ceil(side / _SAMPLED_SIDE) for side in planes.shape[1:])
    colours = planes[:RGB, ::row_step, ::column_step].reshape(RGB, -1).astype(float)
    if colours.shape[1] < RGB or are_equal(colours):
        return False
    with np.errstate(all="ignore"):
        grey = colours.mean(axis=0)
        shares = colours.mean(axis=1, keepdims=True) / grey.mean()
        one_hue = (colours - shares * grey).std(axis=1).max() <= _MOST_HUE_SPREAD * grey.mean()
        return bool(one_hue and np.corrcoef(colours).min() >= _LEAST_CORRELATION)


def blended(frames: Pixels) -> Pixels:
    """The mean of red, green and blue for each of a run of frames, in their own type."""
    mean: Pixels = frames[:, :RGB].mean(axis=1, dtype=working_dtype(frames.dtype))
    return (mean if frames.dtype.kind == "f" else np.rint(mean)).astype(frames.dtype)
