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

_DIRECT_MODES = {"L": "u1", "LA": "u1", "RGB": "u1", "RGBA": "u1", "I;16": "u2", "I": "i4"}
_PNG_DEPTH_OFFSET = 24
_PNG_SAMPLES = {2: 3, 4: 2, 6: 4}


def _open(request: Request, name: str) -> Any:
    # Not Image.open, whose own size limit is lower than ours and can only be changed for the whole process.
    plugin = require(f"PIL.{name}ImagePlugin", f"reading {request.path}")
    return request.resources.enter_context(getattr(plugin, f"{name}ImageFile")(request.path))


def _contents(request: Request, array: PagedArray) -> Contents:
    """`array` has frames, rows, columns and samples. The user's --axes need not name those of length 1."""
    count, rows, columns, samples = array.shape
    moving, coloured = count > 1, samples > 1
    array = replace(array, leading=(count,) * moving, page_shape=(rows, columns) + (samples,) * coloured)
    axes = settle_axes(request, array.shape, "T" * moving + "YX" + "S" * coloured)
    return Contents([Series(request.path, array, axes, alpha=samples in (2, 4))])


def _palette_samples(image: Any) -> int:
    """How many of red, green, blue and alpha a palette stands for. A grey one is one channel."""
    order, entries = image.palette.getdata()
    if are_equal(np.frombuffer(entries, np.uint8).reshape(-1, len(order)).T[:RGB]):
        return 1
    return RGB + ("transparency" in image.info)


def _through_pillow(request: Request, image: Any) -> Contents:
    mode = image.mode if image.mode in _DIRECT_MODES else "L" if image.mode == "1" else "RGBA"
    samples = _palette_samples(image) if image.mode == "P" else len(mode) if mode.isalpha() else 1

    def read_page(number: int) -> Pixels:
        image.seek(number)
        return np.atleast_3d(image if image.mode == mode else image.convert(mode))[..., :samples]

    shape = (image.height, image.width, samples)
    count = getattr(image, "n_frames", 1)
    return _contents(request, PagedArray((count,), shape, np.dtype(_DIRECT_MODES[mode]), read_page))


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
