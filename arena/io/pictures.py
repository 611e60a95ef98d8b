"""PNG, JPEG and BMP files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from arena.io.axes import settle_axes
from arena.io.colour import RGB, are_equal
from arena.io.lazy_arrays import PagedArray, Pixels
from arena.io.optional import require
from arena.io.request import Request
from arena.io.series import Contents, Series

# Pillow's modes: those of 8 bits by their number of samples, and the grey ones of more bits.
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_SAMPLES = {"1": 1} | {mode: samples for samples, mode in _MODES.items()}
_WIDE_MODES = {"I;16": "u2", "I": "i4"}
_PNG_DEPTH_OFFSET = 24
_PNG_SAMPLES = {2: 3, 4: 2, 6: 4}


def _open(request: Request, name: str) -> Any:
    # Not Image.open, whose own size limit is lower than ours and can only be changed for the whole process.
    plugin = require(f"PIL.{name}ImagePlugin", f"reading {request.path}")
    return request.resources.enter_context(getattr(plugin, f"{name}ImageFile")(request.path))


def _contents(request: Request, array: PagedArray, *, widens: bool = False) -> Contents:
    """`array` has frames, rows, columns and samples. The user's --axes need not name those of length 1."""
    count, rows, columns, samples = array.shape
    moving, coloured = count > 1, samples > 1
    array = replace(array, leading=(count,) * moving, page_shape=(rows, columns) + (samples,) * coloured)
    axes = settle_axes(request, array.shape, "T" * moving + "YX" + "S" * coloured)
    return Contents([Series(request.path, array, axes, alpha=samples in (2, 4), widens=widens)])


def _palette_samples(image: Any, channel: int | None) -> int:
    """How many of red, green, blue and alpha a palette stands for. Any of them can be chosen."""
    order, entries = image.palette.getdata()
    if (channel or 0) >= RGB:
        return RGB + 1
    if not channel and are_equal(np.frombuffer(entries, np.uint8).reshape(-1, len(order)).T[:RGB]):
        return 1
    return RGB + ("transparency" in image.info)


def _through_pillow(request: Request, image: Any) -> Contents:
    if image.mode in _WIDE_MODES:
        mode, dtype = image.mode, _WIDE_MODES[image.mode]
    else:
        own = _palette_samples(image, request.channel) if image.mode == "P" else _SAMPLES.get(image.mode, 4)
        colours = RGB if max(own, request.samples) >= RGB else 1
        mode, dtype = _MODES[colours + (own % 2 == 0 or request.samples % 2 == 0)], "u1"

    def read_page(number: int) -> Pixels:
        image.seek(number)
        # Pillow warns if a palette with transparency goes to a mode without.
        source = image.convert("RGBA") if image.mode == "P" else image
        return np.asarray(source if source.mode == mode else source.convert(mode))

    shape = (image.height, image.width, _SAMPLES.get(mode, 1))
    array = PagedArray((getattr(image, "n_frames", 1),), shape, np.dtype(dtype), read_page)
    return _contents(request, array, widens=dtype == "u1")


def read_png(request: Request) -> Contents:
    path = request.path
    image = _open(request, "Png")
    with open(path, "rb") as file:
        file.seek(_PNG_DEPTH_OFFSET)
        depth, colour_type = file.read(2)
    if depth < 16 or colour_type not in _PNG_SAMPLES:
        return _through_pillow(request, image)
    # Pillow drops the low byte of 16-bit colour, which is all of a dim image.
    decode = require("imagecodecs", f"reading the 16-bit colour of {path}").png_decode
    shape = (image.height, image.width, _PNG_SAMPLES[colour_type])
    array = PagedArray(
        (1,), shape, np.dtype("u2"), lambda _: decode(Path(path).read_bytes())[..., : shape[2]]
    )
    return _contents(request, array)


def read_jpeg(request: Request) -> Contents:
    return _through_pillow(request, _open(request, "Jpeg"))


def read_bmp(request: Request) -> Contents:
    return _through_pillow(request, _open(request, "Bmp"))
