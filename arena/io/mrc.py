"""MRC files, from electron microscopes."""

from typing import Any

import numpy as np

from arena.io.axes import settle_axes
from arena.io.compression import decompressor
from arena.io.errors import InputError
from arena.io.lazy_arrays import LazyArray, PagedArray, Pixels, RawArray, StreamedArray
from arena.io.metadata import Metadata, steps_from
from arena.io.optional import require
from arena.io.request import Request
from arena.io.series import Contents, Series, check_whole

_BYTES, _COMPLEX_INTEGERS, _RGB, _NIBBLES = 0, 3, 16, 101
_IMOD_OFFSET, _IMOD_STAMP = 152, 1146047817
_IMOD_SIGNED, _IMOD_PACKED = 1, 16
_MRC2014 = 20140


def read_mrc(request: Request) -> Contents:
    mrcfile = require("mrcfile", f"reading {request.path}")
    # Microscopes often leave out the map ID or the machine stamp, which `permissive` forgives.
    with mrcfile.open(request.path, header_only=True, permissive=True) as file:
        header = file.header
    mode, shape = int(header.mode), (int(header.nz), int(header.ny), int(header.nx))
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, _IMOD_OFFSET).tolist()
    imod = flags if stamp == _IMOD_STAMP else None

    def stored(shape: tuple[int, ...], dtype: Any) -> LazyArray:
        offset = header.nbytes + int(header.nsymbt)
        if unzip := decompressor(request.path):
            stream = request.resources.enter_context(unzip(request.path))
            return StreamedArray(stream, offset, shape, np.dtype(dtype))
        return RawArray(request.path, offset, shape, np.dtype(dtype))

    if mode == _COMPLEX_INTEGERS:
        raise InputError(f"{request.path} holds complex values; frames must hold real numbers")
    if mode == _NIBBLES or (mode == _BYTES and (imod or 0) & _IMOD_PACKED):
        columns = shape[2] if mode == _NIBBLES else 2 * shape[2]
        array: LazyArray = _unpacked(request.path, stored((*shape[:2], (columns + 1) // 2), "u1"), columns)
    elif mode == _RGB:
        array = stored((*shape, 3), "u1")
    elif mode == _BYTES:
        array = stored(shape, "i1" if _are_signed(request, header, imod) else "u1")
    else:
        array = stored(shape, mrcfile.utils.data_dtype_from_header(header))
    axes = settle_axes(request, array.shape, "QYXS"[: len(array.shape)])
    return Contents([Series(request.path, array, axes, metadata=lambda: _metadata(header))])


def _metadata(header: Any) -> Metadata:
    """The header gives the size of a cell, and how many pixels span it."""
    counts = {axis: int(header[f"m{axis}"]) for axis in "xyz"}
    sizes = {axis.upper(): header.cella[axis] / count for axis, count in counts.items() if count}
    return Metadata(steps=steps_from({axis: (f"{size:.6g}", "Å") for axis, size in sizes.items()}))


def _are_signed(request: Request, header: Any, imod: int | None) -> bool:
    """IMOD and SerialEM long wrote unsigned bytes in the mode that the standard gives to signed ones."""
    if imod is not None:
        return bool(imod & _IMOD_SIGNED)
    if header.dmax > np.iinfo(np.int8).max:
        return False
    if header.dmax <= header.dmin and header.nversion < _MRC2014:
        request.remarks.doubts.append(
            f"{request.path} does not say whether its bytes are signed, so they were read as signed; "
            "if they are not, values over 127 come out negative"
        )
    return True


def _unpacked(path: str, packed: LazyArray, columns: int) -> PagedArray:
    """Two pixels in each byte, the first in its low half. Each row starts on a new byte."""
    check_whole(path, packed, 0)
    count, rows, width = packed.shape

    def read_page(number: int) -> Pixels:
        pairs = packed[slice(number, number + 1), slice(0, rows), slice(0, width)]
        return np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(rows, -1)[:, :columns]

    return PagedArray((count,), (rows, columns), np.dtype("u1"), read_page)
