"""FITS files: a cube, or one image in each extension."""

import gzip
import io
import string
from dataclasses import dataclass
from typing import Any

import numpy as np

from arena.io.axes import settle_axes
from arena.io.choosing import choose
from arena.io.colour import RGB
from arena.io.errors import dimensions, truncated
from arena.io.lazy_arrays import Pixels, RawArray, Region
from arena.io.optional import require
from arena.io.request import Request
from arena.io.series import Contents, Series

_STORED = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_GZIP = b"\x1f\x8b"
_EXTENSION = b"XTENSION"
_NOT_SCIENCE = {"ERR", "DQ", "MASK", "VAR", "VARIANCE", "WEIGHT", "WHT", "UNCERT"}


@dataclass(frozen=True)
class _Section:
    """Part of an image, with BSCALE and BZERO applied by astropy."""

    hdu: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, region: Region, /) -> Pixels:
        return np.asarray(self.hdu.section[region])


class _Stream(io.RawIOBase):
    """Seeks only when it must read. astropy goes back after each read, which would unzip from the start.

    It also keeps astropy from `numpy.fromfile`, which can turn Ctrl-C into a TypeError.
    """

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._position = file, 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._file.seek(0, io.SEEK_END)
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        count = self._file.readinto(buffer)
        self._position += count
        return count


def read_fits(request: Request) -> Contents:
    fits = require("astropy.io.fits", f"reading {request.path}")
    # An open file, because astropy would take some names for URLs.
    file = request.resources.enter_context(open(request.path, "rb"))  # noqa: SIM115
    plain = file.peek(6).startswith(b"SIMPLE")
    source = (
        _Stream(gzip.GzipFile(fileobj=file))
        if file.peek(2).startswith(_GZIP)
        else _Stream(file)
        if plain
        else file
    )
    hdus = request.resources.enter_context(fits.open(source, memmap=False))
    stacks = _group([hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2])
    likely = [name for name in stacks if name not in _NOT_SCIENCE]
    name = choose(request, stacks, likely, lambda group: f"{len(group)} of {dimensions(group[0].shape)}")
    series: list[Series] = []
    for hdu in stacks[name]:
        axes = _axes(request, hdu)
        if plain and not isinstance(hdu, fits.CompImageHDU):
            _check_length(request.path, hdu, axes, series)
        series.append(_series(request.path, hdu, axes))
    # astropy stops at a damaged header as if the file ended there.
    last = hdus[-1].fileinfo()
    source.seek(last["datLoc"] + last["datSpan"])
    if source.read(len(_EXTENSION)) == _EXTENSION:
        raise truncated(request.path, sum(part.count for part in series), "it ends inside a header")
    return Contents(series, name)


def _axes(request: Request, hdu: Any) -> str:
    # The header counts its axes from the fastest.
    kinds = [str(hdu.header.get(f"CTYPE{number}", "")) for number in range(len(hdu.shape), 0, -1)]
    labels = "".join("T" if kind.upper() in ("TIME", "UTC", "TAI", "TT") else "Q" for kind in kinds)
    axes = settle_axes(request, hdu.shape, labels)
    guessed = not request.axes and "T" not in labels
    # Cameras save a colour picture as three planes.
    if (
        guessed
        and axes == "TYX"
        and hdu.shape[0] == RGB
        and (request.channel is not None or not request.alone)
    ):
        return "CYX"
    return axes


def _group(images: list[Any]) -> dict[str, list[Any]]:
    """Images of one shape whose names differ only in a number make one stack."""
    groups: dict[tuple[str, tuple[int, ...]], list[Any]] = {}
    for hdu in images:
        family = "" if hdu.name == "PRIMARY" else hdu.name.rstrip(string.digits)
        groups.setdefault((family, hdu.shape[-2:]), []).append(hdu)
    stacks: dict[str, list[Any]] = {}
    for number, group in enumerate(groups.values()):
        name = group[0].name
        stacks[name if name and name not in stacks else str(number)] = group
    return stacks


def _check_length(path: str, hdu: Any, axes: str, earlier: list[Series]) -> None:
    stored = RawArray(path, hdu.fileinfo()["datLoc"], hdu.shape, np.dtype(_STORED[hdu.header["BITPIX"]]))
    if (frame := stored.first_incomplete(axes.find("T"))) is not None:
        frame += sum(series.count for series in earlier)
        raise truncated(path, frame, f"its header promises {dimensions(hdu.shape)} values")


def _series(path: str, hdu: Any, axes: str) -> Series:
    blank, scale, zero = hdu.header.get("BLANK"), hdu.header.get("BSCALE", 1), hdu.header.get("BZERO", 0)
    array = _Section(hdu, hdu.shape, hdu.section[(slice(0, 1),) * len(hdu.shape)].dtype)
    if blank is None or hdu.header["BITPIX"] < 0:
        return Series(path, array, axes)
    # astropy leaves the blanks in unsigned data, and those of value 0.
    value = np.float64(blank * scale + zero)
    return Series(path, array, axes, find_bad=lambda frame: np.abs(frame - value) < abs(scale) / 2)
