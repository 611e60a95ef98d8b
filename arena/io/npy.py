"""NumPy's .npy files, and .npz archives of them."""

import struct
import zipfile
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np

from arena.io.axes import settle_axes
from arena.io.choosing import choose, likely_stacks
from arena.io.errors import dimensions
from arena.io.lazy_arrays import LazyArray, RawArray, Reversed, StreamedArray
from arena.io.request import Request
from arena.io.series import Contents, Series
from arena.io.threads import shielded

# A zip member's own header, which ends in the lengths of the two fields between it and the data.
_LOCAL_HEADER = struct.Struct("<26xHH")


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]
    length: int


def _read_header(file: IO[bytes]) -> _Header:
    """Only the header is parsed, so a pickled array is refused for its dtype and never loaded."""
    if np.lib.format.read_magic(file) == (1, 0):
        return _Header(*np.lib.format.read_array_header_1_0(file), file.tell())
    return _Header(*np.lib.format.read_array_header_2_0(file), file.tell())


def _raw(path: str, start: int, header: _Header) -> RawArray:
    return RawArray(path, start + header.length, header.shape, header.dtype, header.fortran)


def read_npy(request: Request) -> Contents:
    with open(request.path, "rb") as file:
        array = _raw(request.path, 0, _read_header(file))
    return Contents([Series(request.path, array, settle_axes(request, array.shape))])


def read_npz(request: Request) -> Contents:
    # A ZipFile that an interrupt left half made fails in its finalizer.
    archive = request.resources.enter_context(shielded(lambda: zipfile.ZipFile(request.path)))
    headers = {}
    for filename in archive.namelist():
        if filename.endswith(".npy"):
            with archive.open(filename) as file:
                headers[filename.removesuffix(".npy")] = _read_header(file)
    shapes = {name: header.shape for name, header in headers.items() if len(header.shape) >= 2}
    numeric = {name: shape for name, shape in shapes.items() if headers[name].dtype.kind in "biufc"}
    asked = replace(request, dataset=request.dataset and request.dataset.lstrip("/"))
    name = choose(asked, shapes, likely_stacks(numeric or shapes), dimensions)
    array = _member(request, archive, archive.getinfo(f"{name}.npy"), headers[name])
    return Contents([Series(request.path, array, settle_axes(request, array.shape))], name)


def _member(
    request: Request, archive: zipfile.ZipFile, member: zipfile.ZipInfo, header: _Header
) -> LazyArray:
    if member.compress_type == zipfile.ZIP_STORED:
        # zipfile would read all that comes before a frame in order to reach it.
        with open(request.path, "rb") as file:
            file.seek(member.header_offset)
            skipped = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
            return _raw(request.path, file.tell() + skipped, header)
    stream = request.resources.enter_context(archive.open(member))
    if header.fortran:
        return Reversed(StreamedArray(stream, header.length, header.shape[::-1], header.dtype))
    return StreamedArray(stream, header.length, header.shape, header.dtype)
