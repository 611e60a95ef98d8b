"""Gatan's DM3 and DM4 files and FEI's SER files, from electron microscopes.

ncempy reads through `numpy.fromfile`, which can turn Ctrl-C into a TypeError, so its calls are shielded.
"""

import os
import re
from typing import Any

import numpy as np

from arena.io.axes import settle_axes
from arena.io.choosing import choose, likely_stacks
from arena.io.errors import InputError, dimensions, truncated
from arena.io.lazy_arrays import PagedArray, Pixels, RawArray
from arena.io.metadata import Metadata, steps_from
from arena.io.optional import require
from arena.io.request import Request
from arena.io.series import Contents, Series
from arena.io.threads import shielded

_DM_PIXELS = re.compile(r"(\.ImageList\.\d+\.ImageData\.)Data\.arrayOffset")
_DM_TYPES = {1: "i2", 2: "f4", 3: "c8", 6: "u1", 7: "i4", 9: "i1", 10: "u2", 11: "u4", 12: "f8", 13: "c16"}
_DM_TYPES |= {14: "u1", 39: "i8", 40: "u8"}
_DM_THUMBNAIL = 23


def read_dm(request: Request) -> Contents:
    dm = require("ncempy.io.dm", f"reading {request.path}")
    tags = shielded(lambda: _dm_tags(dm, request.path))
    found = [match[1] for match in map(_DM_PIXELS.fullmatch, tags) if match]
    if len(found) > 1 and tags[found[0] + "DataType"] == _DM_THUMBNAIL:
        del found[0]
    shapes = {str(number): _dm_shape(tags, image) for number, image in enumerate(found)}
    shapes = {name: shape for name, shape in shapes.items() if len(shape) >= 2}
    name = choose(request, shapes, likely_stacks(shapes), dimensions)
    image, shape = found[int(name)], shapes[name]
    if (code := int(tags[image + "DataType"])) not in _DM_TYPES:
        raise InputError(f"{request.path} holds colour or packed values (type {code}), which are not read")
    array = RawArray(
        request.path, int(tags[image + "Data.arrayOffset"]), shape, np.dtype("<" + _DM_TYPES[code])
    )
    axes = settle_axes(request, shape, "YX".rjust(len(shape), "Q"))
    metadata = _dm_metadata(tags, image)
    series = Series(request.path, array, axes, metadata=lambda: metadata)
    return Contents([series], name if len(shapes) > 1 else request.dataset)


def _dm_metadata(tags: dict[str, Any], image: str) -> Metadata:
    """The pixels' size. An axis without a unit is not calibrated."""
    places = {axis: f"{image}Calibrations.Dimension.{number}." for number, axis in enumerate("XY", 1)}
    given = {axis: (tags.get(f"{at}Scale"), tags.get(f"{at}Units")) for axis, at in places.items()}
    return Metadata(steps=steps_from({axis: step for axis, step in given.items() if step[1]}))


def _dm_tags(dm: Any, path: str) -> dict[str, Any]:
    # ncempy counts tags in 8 bits.
    with open(path, "rb") as file, np.errstate(over="ignore"):
        return dict(dm.fileDM(file).allTags)


def _dm_shape(tags: dict[str, Any], image: str) -> tuple[int, ...]:
    """The file lists the fastest axis first."""
    return tuple(int(size) for tag, size in reversed(tags.items()) if tag.startswith(image + "Dimensions."))


def read_ser(request: Request) -> Contents:
    path = request.path
    ser = require("ncempy.io.ser", f"reading {path}")
    file = request.resources.enter_context(open(path, "rb"))  # noqa: SIM115
    series = shielded(lambda: ser.fileSER(file))
    # ncempy's name for unsigned bytes has a stray space, which NumPy refuses.
    series._dictDataType = {code: name.strip() for code, name in series._dictDataType.items()}

    def read_page(number: int) -> Pixels:
        return np.asarray(shielded(lambda: series.getDataset(number)[0]))

    count, starts = int(series.head["ValidNumberElements"]), series.head["DataOffsetArray"]
    if not count:
        raise InputError(f"{path} holds no images")
    first = read_page(0)
    if first.ndim != 2:
        raise InputError(f"{path} holds spectra, not images")
    size = os.path.getsize(path)
    if (whole := sum(start + first.nbytes <= size for start in starts)) < count:
        raise truncated(path, whole, f"its header promises {count} frames")
    array = PagedArray((count,), first.shape, first.dtype, read_page)
    return Contents([Series(path, array, settle_axes(request, array.shape, "TYX"))])
