"""EDF and CBF files, from X-ray detectors, which flag their bad pixels in the data."""

import base64
import copy
import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.io.axes import settle_axes
from arena.io.errors import truncated
from arena.io.lazy_arrays import PagedArray, Pixels
from arena.io.optional import require
from arena.io.request import Request
from arena.io.series import Contents, Series

# Detectors use -1 for gaps, -2 for dead pixels and few other codes.
_MOST_CODES = 4
_LONGEST_CBF_HEADER = 1 << 20


def flagged_pixels(frame: Pixels) -> NDArray[np.bool_]:
    """Pixels at the type's maximum, or with a negative code.

    Negative values that are fractional or varied are signal, as after subtracting a dark frame.
    """
    bad: NDArray[np.bool_] = frame < 0
    codes = np.unique(frame[bad])
    if len(codes) > _MOST_CODES or np.any(codes != np.round(codes)):
        bad[...] = False
    if frame.dtype.kind in "iu":
        bad |= frame == np.iinfo(frame.dtype).max
    return bad


def read_edf(request: Request) -> Contents:
    path = request.path
    image = request.resources.enter_context(require("fabio.edfimage", f"reading {path}").EdfImage())
    frames = list(image.read(path).frames())
    series = [_edf_series(request, frame) for frame in frames]
    # fabio fills in missing bytes with zeros.
    for number, frame in enumerate(frames):
        stored_plainly = frame.header.get("Compression", "None").lower().startswith("no") and not frame.bfname
        if frame.incomplete_data or (stored_plainly and frame.blobsize < frame.size):
            raise truncated(path, number, f"its header promises {frame.size} bytes of pixels")
    if image.incomplete_file:
        raise truncated(path, len(frames), "it ends inside a header")
    return Contents(series)


def _edf_series(request: Request, frame: Any) -> Series:
    def find_bad(pixels: Pixels) -> NDArray[np.bool_]:
        bad = flagged_pixels(pixels)
        # By EDF's convention, a Dummy of 0 means that there is none.
        if dummy := float(frame.header.get("Dummy") or 0):
            bad |= np.abs(pixels - np.float64(dummy)) <= float(frame.header.get("DDummy") or 0)
        return bad

    # A frame keeps its pixels once they are read, so read them through a copy.
    array = PagedArray((), frame.shape, np.dtype(frame.dtype), lambda _: copy.copy(frame).data)
    return Series(request.path, array, settle_axes(request, frame.shape), find_bad=find_bad)


def read_cbf(request: Request) -> Contents:
    path = request.path
    cbf = require("fabio.cbfimage", f"reading {path}")
    reader = cbf.CbfImage
    with reader() as image:
        # fabio would search for this mark forever.
        with image._open(path) as file:
            if reader.STARTER not in file.read(_LONGEST_CBF_HEADER):
                raise truncated(path, 0, "it ends before its pixels start")
        image.readheader(path)
        header = image.header
    shape = (int(header["X-Binary-Size-Second-Dimension"]), int(header["X-Binary-Size-Fastest-Dimension"]))
    dtype = np.dtype(cbf.DATA_TYPES.get(header.get("X-Binary-Element-Type"), "int32"))

    def read_page(_: int) -> Pixels:
        with reader() as image:
            _check_cbf(image.read(path, only_raw=True), header, shape)
        with reader() as image:
            return np.asarray(image.read(path, check_MD5=False).data)

    array = PagedArray((), shape, dtype, read_page)
    return Contents([Series(path, array, settle_axes(request, shape), find_bad=flagged_pixels)])


def _check_cbf(packed: bytes, header: Any, shape: tuple[int, ...]) -> None:
    """fabio only logs these faults, and goes on to decode."""
    expected = max(int(header["X-Binary-Size"]), math.prod(shape))
    if len(packed) < expected:
        raise ValueError(f"it has {len(packed)} of {expected} bytes of pixels")
    digest = base64.b64encode(hashlib.md5(packed, usedforsecurity=False).digest()).decode()
    if header.get("Content-MD5", digest) != digest:
        raise ValueError("its checksum does not match")
