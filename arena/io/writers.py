"""Stacks written frame by frame.

Each format's library lays out an uncompressed file and says where the pixels go. They then pass through
plain writes, which need no memory and fail cleanly on a full disk.
"""

import math
import os
import shutil
from collections.abc import Callable
from typing import Any

import numpy as np

from arena.io.atomic import Output, writing
from arena.io.errors import InputError
from arena.io.formats import split_suffix
from arena.io.lazy_arrays import Pixels
from arena.io.optional import require
from arena.layout import Shape

_CLASSIC_TIFF_BYTES = 2**32
# An upper bound on what a file holds besides pixels: a header, and in TIFF a directory for each page.
_HEADER_BYTES, _PAGE_BYTES = 1 << 14, 512

LayOut = Callable[[str, Shape, np.dtype[Any]], int]


def _file_bytes(shape: Shape, dtype: np.dtype[Any]) -> int:
    return math.prod(shape) * dtype.itemsize + _HEADER_BYTES + shape[0] * _PAGE_BYTES


def _lay_out_npy(path: str, shape: Shape, dtype: np.dtype[Any]) -> int:
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        return file.tell()


def _lay_out_tiff(path: str, shape: Shape, dtype: np.dtype[Any]) -> int:
    offset, _ = require("tifffile", "writing TIFF").imwrite(
        path,
        shape=shape,
        dtype=dtype,
        bigtiff=_file_bytes(shape, dtype) >= _CLASSIC_TIFF_BYTES,
        photometric="minisblack",
        metadata={"axes": "TYX"},
        returnoffset=True,
    )
    return int(offset)


def _lay_out_hdf5(path: str, shape: Shape, dtype: np.dtype[Any]) -> int:
    h5py = require("h5py", "writing HDF5")
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with h5py.File(path, "w", locking=False) as file:
        dataset = h5py.h5d.create(
            file.id, b"data", h5py.h5t.py_create(dtype), h5py.h5s.create_simple(shape), dcpl=properties
        )
        return int(dataset.get_offset())


_LAYOUTS: dict[str, LayOut] = {"TIFF": _lay_out_tiff, "HDF5": _lay_out_hdf5, ".npy": _lay_out_npy}


def layout_for(path: str) -> LayOut:
    kind = split_suffix(path)[1]
    if kind is None or kind.name not in _LAYOUTS:
        raise InputError(f"cannot tell how to write {path}: end its name in .tif, .h5 or .npy")
    return _LAYOUTS[kind.name]


class StackWriter:
    """Fills `output` with frames, in order."""

    def __init__(self, output: Output, shape: Shape, dtype: np.dtype[Any]) -> None:
        assert output.temporary is not None
        self._output, self._dtype = output, dtype
        needed = _file_bytes(shape, dtype)
        disk = shutil.disk_usage(os.path.dirname(output.temporary))
        # Some network file systems report no size at all.
        if disk.total and needed > disk.free:
            raise InputError(
                f"cannot write {output.path}: it needs {needed / 1e6:,.0f} MB, "
                f"but its disk has {disk.free / 1e6:,.0f} MB free"
            )
        with writing(output.path):
            # Meet a limit on file size here, where the error is plain, and not inside a library.
            output.file.truncate(needed)
            output.file.seek(layout_for(output.path)(output.temporary, shape, dtype))

    def append(self, frames: Pixels) -> None:
        with writing(self._output.path):
            self._output.file.write(np.ascontiguousarray(frames, self._dtype).data)
