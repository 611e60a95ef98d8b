"""Stacks written frame by frame.

Each format's library lays out an uncompressed file and says where the pixels go. They then pass through
plain writes, which need no memory and fail cleanly on a full disk.
"""

import math
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from arena.io.atomic import Output, writing
from arena.io.colour import RGB
from arena.io.errors import InputError
from arena.io.formats import split_suffix
from arena.io.lazy_arrays import Pixels
from arena.io.metadata import MICROMETRE, Metadata, to_attributes, to_imagej, to_ome
from arena.io.optional import require
from arena.layout import Shape

_CLASSIC_TIFF_BYTES = 2**32
# An upper bound on what a file holds besides pixels: a header, and in TIFF a directory for each page.
_HEADER_BYTES, _PAGE_BYTES = 1 << 14, 512
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_OME_TYPES = (*_IMAGEJ_TYPES, "int8", "int32", "uint32", "float64")


@dataclass(frozen=True)
class Hyperstack:
    """What a file says of its frames. Those are (depth, channel, row, column), whatever its `axes`."""

    # The file's axes in order, from T, Z, C, Y, X, and S for colours. Others have one entry.
    axes: str
    # The one that counts frames: T, or Z in a stack without time.
    frames: str
    metadata: Metadata


@dataclass(frozen=True)
class _File:
    shape: Shape
    dtype: np.dtype[Any]
    axes: str
    metadata: Metadata | None
    # "OME" or "ImageJ" for such a TIFF.
    flavour: str | None = None

    @property
    def pages(self) -> int:
        return math.prod(self.shape[: self.axes.index("Y")])

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize + _HEADER_BYTES + self.pages * _PAGE_BYTES


def _lay_out_npy(path: str, file: _File) -> int:
    with open(path, "wb") as stream:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": file.dtype.str, "fortran_order": False, "shape": file.shape}
        )
        # At its full length, as in the other formats, so that no writer has to lengthen it.
        stream.truncate(stream.tell() + math.prod(file.shape) * file.dtype.itemsize)
        return stream.tell()


def _lay_out_tiff(path: str, file: _File) -> int:
    large, metadata = file.bytes >= _CLASSIC_TIFF_BYTES, file.metadata or Metadata()
    options: dict[str, Any] = {"bigtiff": large, "metadata": {"axes": file.axes, **to_attributes(metadata)}}
    if file.flavour == "ImageJ":
        said, resolution = to_imagej(metadata, file.pages)
        # ImageJ reads no BigTIFF. Its large files list only their first page.
        options = {"imagej": True, "truncate": large, "resolution": resolution, "bigtiff": False}
        options["metadata"] = {"axes": file.axes, **said}
    elif file.flavour == "OME":
        xml = to_ome(metadata, file.axes, file.shape, file.dtype)
        options |= {"description": xml.encode(), "metadata": None}
    offset, _ = require("tifffile", "writing TIFF").imwrite(
        path,
        shape=file.shape,
        dtype=file.dtype,
        photometric="rgb" if "S" in file.axes else "minisblack",
        returnoffset=True,
        **options,
    )
    return int(offset)


def _lay_out_hdf5(path: str, file: _File) -> int:
    h5py = require("h5py", "writing HDF5")
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with h5py.File(path, "w", locking=False) as root:
        kind, space = h5py.h5t.py_create(file.dtype), h5py.h5s.create_simple(file.shape)
        dataset = h5py.Dataset(h5py.h5d.create(root.id, b"data", kind, space, dcpl=properties))
        if file.metadata is not None:
            dataset.attrs.update(axes=file.axes, **to_attributes(file.metadata))
            for dimension, axis in zip(dataset.dims, file.axes, strict=True):
                dimension.label = "rgb" if axis == "S" else axis.lower()
            steps = [file.metadata.steps.get(axis) for axis in "ZYX" if axis in file.axes]
            if all(step and step.symbol == MICROMETRE for step in steps):
                dataset.attrs["element_size_um"] = [step.size for step in steps if step]
        return int(dataset.id.get_offset())


_LAYOUTS: dict[str, Callable[[str, _File], int]] = {
    "TIFF": _lay_out_tiff,
    "HDF5": _lay_out_hdf5,
    ".npy": _lay_out_npy,
}


def format_to_write(path: str) -> str:
    kind = split_suffix(path)[1]
    if kind is None or kind.name not in _LAYOUTS:
        raise InputError(f"cannot tell how to write {path}: end its name in .tif, .h5 or .npy")
    return kind.name


class StackWriter:
    """Lays out `output` for frames. `notes` say what its format could not keep.

    Every frame has its place from the start, so copies in several processes can write them in any order.
    """

    def __init__(
        self, output: Output, shape: Shape, dtype: np.dtype[Any], hyperstack: Hyperstack | None = None
    ) -> None:
        assert output.temporary is not None
        self.path, self.temporary = output.path, output.temporary
        self.notes: list[str] = []
        if hyperstack is None:
            self._file, self._given = _File(shape, dtype, "TYX", None), "TYX"
        else:
            self._file, self._given = self._described(shape, dtype, hyperstack)
        needed = self._file.bytes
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
            self._start = _LAYOUTS[format_to_write(output.path)](output.temporary, self._file)

    def _described(self, shape: Shape, dtype: np.dtype[Any], hyperstack: Hyperstack) -> tuple[_File, str]:
        """The file, and its axes in the order in which frames come."""
        path, axes, metadata = self.path, hyperstack.axes, hyperstack.metadata
        _, depths, channels, rows, columns = shape
        flavour = None
        if format_to_write(path) == "TIFF":
            flavour = "OME" if split_suffix(path)[0].lower().endswith(".ome") else "ImageJ"
            if channels != RGB or (flavour == "ImageJ" and dtype != np.uint8):
                axes = axes.replace("YXS", "CYX")
        elif format_to_write(path) == ".npy" and (metadata.steps or metadata.channels):
            self.notes.append(f"{path} has the axes {axes}; .npy keeps no pixel size or names, .ome.tif does")
        if flavour == "OME":
            metadata = self._as_ome(metadata, dtype)
        elif flavour and dtype.name in _IMAGEJ_TYPES:
            axes = "".join(sorted(axes, key="TZCYXS".index))
        elif flavour:
            flavour = None
            if axes != "TYX" or metadata.steps:
                self.notes.append(
                    f"ImageJ has no {dtype}, so {path} is described for tifffile alone; "
                    f"{'name it .ome.tif, or ' * (dtype.name in _OME_TYPES)}give --dtype float32"
                )
        if "S" in axes:
            metadata = replace(metadata, channels=())
        sizes = {"Z": depths, "C": channels, "S": channels, "Y": rows, "X": columns}
        sizes[hyperstack.frames] = shape[0]
        file = _File(tuple(sizes[axis] for axis in axes), dtype, axes, metadata, flavour)
        return file, "".join(sorted(axes, key=f"{hyperstack.frames}ZCSYX".index))

    def _as_ome(self, metadata: Metadata, dtype: np.dtype[Any]) -> Metadata:
        if dtype.name not in _OME_TYPES:
            raise InputError(
                f"cannot write {self.path}: OME has no {dtype}; give --dtype, or write .h5 or .npy"
            )
        known = {axis: step for axis, step in metadata.steps.items() if step.symbol}
        for unit in {step.unit for step in metadata.steps.values() if not step.symbol}:
            self.notes.append(f"OME has no unit {unit!r}, so {self.path} lacks the sizes in it")
        return replace(metadata, steps=known)

    def write(self, stream: IO[bytes], first: int, frames: Pixels) -> None:
        """Put `frames` in the open file, from number `first` on."""
        file, given = self._file, self._given
        frames = frames.reshape(-1, *(file.shape[file.axes.index(axis)] for axis in given[1:]))
        stored = frames.transpose([given.index(axis) for axis in file.axes])
        # Each entry of the axes before the frames' has its own run of the file.
        outer = file.axes.index(given[0])
        step = math.prod(file.shape[outer + 1 :]) * file.dtype.itemsize
        with writing(self.path):
            for run, place in enumerate(np.ndindex(file.shape[:outer])):
                stream.seek(self._start + (run * file.shape[outer] + first) * step)
                stream.write(np.ascontiguousarray(stored[place], file.dtype).data)
