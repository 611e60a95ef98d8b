"""Pairs of crops of real photographs, with known shifts. Nothing wraps around, and nothing is downloaded."""

import functools
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import fft, ndimage
from skimage import data

# Choose constants on the first set, so that the second can still tell how well they carry over.
TUNING = (
    "astronaut.png",
    "camera.png",
    "cell.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "ihc.png",
)
HELD_OUT = (
    "brick.png",
    "grace_hopper.jpg",
    "gravel.png",
    "hubble_deep_field.jpg",
    "moon.png",
    "motorcycle_left.png",
    "retina.jpg",
    "rocket.jpg",
)
# A crop that varies by less than this many of the 255 grey levels, such as a black border, is drawn again.
LEAST_DEVIATION = 1.0


@dataclass(frozen=True)
class Condition:
    """`snr` and `pattern` are relative to the crop's standard deviation, and `blur` is in pixels."""

    name: str
    snr: float = np.inf
    blur: float = 0.0
    pattern: float = 0.0
    still: bool = False


CONDITIONS = (
    Condition("clean"),
    Condition("SNR 10", snr=10),
    Condition("SNR 2", snr=2),
    Condition("SNR 0.5", snr=0.5),
    Condition("blurred", snr=30, blur=3),
    Condition("fixed pattern", snr=10, pattern=0.2),
    Condition("still structure", snr=10, still=True),
)


@dataclass(frozen=True)
class Pair:
    reference: np.ndarray
    frame: np.ndarray
    shift: np.ndarray


@functools.cache
def photograph(name: str, blur: float = 0.0) -> np.ndarray:
    """A picture that scikit-image or Matplotlib ships, in grey levels."""
    if blur:
        return ndimage.gaussian_filter(photograph(name), blur)
    path = Path(inspect.getfile(data.camera)).with_name(name)  # the folder differs between releases
    if not path.is_file():
        path = files("matplotlib") / "mpl-data" / "sample_data" / name
    with path.open("rb") as file:
        return np.asarray(Image.open(file).convert("F"), float)


def _region(picture: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    top, left = (rng.integers(length - side + 1) for length in picture.shape)
    return picture[top : top + side, left : left + side]


def _sinc_shifted(name: str, blur: float, side: int, reach: int, rng: np.random.Generator) -> Pair:
    """The cosine transform's band-limited interpolant of a larger region, sampled at two offsets."""
    margin = reach + 20
    region = _region(photograph(name, blur), side + 2 * margin, rng)
    shift, inner = rng.uniform(-reach, reach, 2), np.arange(margin, margin + side)
    k = np.pi * np.arange(len(region)) / len(region)
    along_y, along_x = (np.cos(np.outer(inner + by + 0.5, k)) * np.where(k, 2, 1) for by in shift)
    frame = along_y @ fft.dctn(region, norm="forward") @ along_x.T
    return Pair(region[np.ix_(inner, inner)], frame, shift)


def _binned(name: str, blur: float, side: int, reach: int, rng: np.random.Generator) -> Pair:
    """A whole-pixel shift, then 3x3 bins (2x2 in a small picture), which alias as a sensor's pixels do."""
    factor = min(3, min(photograph(name).shape) // (side + reach))
    if factor < 2:
        return _sinc_shifted(name, blur, side, reach, rng)
    region = _region(photograph(name, blur * factor), factor * (side + reach), rng)
    steps = rng.integers(-factor * reach, factor * reach + 1, 2)
    reference, frame = (
        region[top:, left:][: factor * side, : factor * side].reshape(side, factor, side, factor).mean((1, 3))
        for top, left in (np.maximum(-steps, 0), np.maximum(steps, 0))
    )
    return Pair(reference, frame, steps / factor)


def _with_still_structure(both: np.ndarray, kind: int, rng: np.random.Generator) -> np.ndarray:
    """A black surround, a white scale bar, a detector's gaps or stuck pixels, alike in both images."""
    side = both.shape[-1]
    y, x = np.indices((side, side))
    row, column = rng.integers(side // 4, 3 * side // 4, 2)
    where, value = [
        (np.hypot(y - side / 2, x - side / 2) > side * rng.uniform(0.42, 0.5), 0),
        ((abs(y - row) < 3) & (abs(x - column) < side / 6), 255),
        ((abs(y - row) < 3) | (abs(x - column) < 2), rng.choice([0, -1, 65535])),
        (rng.random((side, side)) < 0.002, rng.uniform(300, 20000, (side, side))),
    ][kind % 4]
    return np.where(where, value, both).astype(both.dtype)


def pairs(
    names: Sequence[str], condition: Condition, count: int, *, side: int = 128, reach: int = 12, seed: int = 0
) -> Iterator[Pair]:
    """`count` float32 pairs, shared evenly among the pictures and between the two ways of shifting."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        make = (_sinc_shifted, _binned)[index // len(names) % 2]
        deviation = 0.0
        while deviation < LEAST_DEVIATION:
            pair = make(names[index % len(names)], condition.blur, side, reach, rng)
            deviation = pair.reference.std()
        pattern, *noises = deviation * rng.standard_normal((3, side, side))
        reference, frame = (
            (image + condition.pattern * pattern + noise / condition.snr).astype(np.float32)
            for image, noise in zip((pair.reference, pair.frame), noises, strict=True)
        )
        if condition.still:
            kind = index + index // len(names) // 2
            reference, frame = _with_still_structure(np.array([reference, frame]), kind, rng)
        yield Pair(reference, frame, pair.shift)
