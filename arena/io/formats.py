"""Which reader takes which file."""

import os
import re
import stat
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from arena.io.compression import decompressor
from arena.io.detectors import read_cbf, read_edf
from arena.io.errors import Damaged, InputError, reading
from arena.io.fits import read_fits
from arena.io.hdf5 import read_hdf5
from arena.io.microscopes import read_dm, read_ser
from arena.io.mrc import read_mrc
from arena.io.npy import read_npy, read_npz
from arena.io.pictures import read_bmp, read_jpeg, read_png
from arena.io.request import Request
from arena.io.series import Contents
from arena.io.tiff import read_tiff
from arena.io.zarr_stores import is_store, read_zarr

_START_BYTES = 1032
# No format has sound images in fewer bytes.
_SHORTEST_FILE = 16


@dataclass(frozen=True)
class Format:
    name: str
    read: Callable[[Request], Contents]
    suffixes: str
    # A regular expression for the file's start.
    signature: bytes
    # Whether other kinds of file start alike, so that the suffix must agree.
    vague: bool = False
    # Whether such files often lie beside frames, as their source or as results.
    companion: bool = False

    def starts(self, start: bytes) -> bool:
        return re.match(self.signature, start, re.DOTALL) is not None


_HDF5 = rb"(.{512}|.{1024})?\x89HDF\r\n"
_ZARR = Format("Zarr", read_zarr, "", rb"(?!)", companion=True)
FORMATS = (
    Format("TIFF", read_tiff, ".tif .tiff .btf .lsm .stk", rb"II[*+]\0|MM\0[*+]"),
    Format("HDF5", read_hdf5, ".h5 .hdf5 .hdf .nxs .nx .cxi", _HDF5),
    Format(".npy", read_npy, ".npy", rb"\x93NUMPY"),
    Format(".npz", read_npz, ".npz", rb"PK", vague=True, companion=True),
    Format("PNG", read_png, ".png", rb"\x89PNG"),
    Format("JPEG", read_jpeg, ".jpg .jpeg", rb"\xff\xd8\xff"),
    Format("BMP", read_bmp, ".bmp", rb"BM", vague=True),
    Format("EDF", read_edf, ".edf .edf.gz .edf.bz2", rb"\s*\{", vague=True),
    Format("CBF", read_cbf, ".cbf .cbf.gz .cbf.bz2", rb"###CBF"),
    Format("FITS", read_fits, ".fits .fit .fts .fits.gz .fits.fz .fz", rb"SIMPLE  ="),
    Format("MRC", read_mrc, ".mrc .mrcs .st .ali .preali .rec .map", rb".{208}MAP[ \0]"),
    Format("MRC", read_mrc, ".mrc.gz .mrcs.gz .map.gz .mrc.bz2", rb".{208}MAP", vague=True, companion=True),
    Format("DM3", read_dm, ".dm3", rb"\0{3}\x03.{4}\0{3}\x01", companion=True),
    Format("DM4", read_dm, ".dm4", rb"\0{3}\x04.{8}\0{3}\x01", companion=True),
    Format("SER", read_ser, ".ser", rb"II\x97\x01", companion=True),
    Format("EMD", read_hdf5, ".emd", _HDF5, companion=True),
    Format("MATLAB 7.3", read_hdf5, ".mat", rb"MATLAB 7\.3", companion=True),
    _ZARR,
)
FORMAT_NAMES = ", ".join(dict.fromkeys(kind.name for kind in FORMATS))


def split_suffix(name: str) -> tuple[str, Format | None]:
    """A file's name without its suffix, and the format that the suffix stands for."""
    lowered = name.lower()
    for kind in FORMATS:
        for suffix in kind.suffixes.split():
            if lowered.endswith(suffix):
                return name[: -len(suffix)], kind
    return name, None


def read_file(request: Request) -> Contents:
    kind, certain = _identify(request.path)
    try:
        with reading(request.path, 0):
            return kind.read(request)
    except Damaged as error:
        # Only a file that starts as this format can be called a damaged one.
        if certain or _starts_when_unzipped(request.path, kind):
            raise
        raise _not_read(request.path) from error


def _identify(path: str) -> tuple[Format, bool]:
    """The format by the file's first bytes, since suffixes can lie, or else, uncertainly, by its suffix."""
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode) and is_store(path):
        return _ZARR, True
    if not stat.S_ISREG(mode):
        raise InputError(f"{path} is not a regular file; frames are read out of order, so save them first")
    if not (start := _start(path)):
        raise InputError(f"{path} is empty")
    named = split_suffix(path)[1]
    for kind in (named, *FORMATS):
        if kind and (kind is named or not kind.vague) and kind.starts(start):
            return kind, True
    if named is None:
        raise _not_read(path)
    return named, len(start) < _SHORTEST_FILE


def _start(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_START_BYTES)


def _starts_when_unzipped(path: str, kind: Format) -> bool:
    if (unzip := decompressor(path)) is None:
        return False
    try:
        with unzip(path) as file:
            return kind.starts(file.read(_START_BYTES))
    except (EOFError, OSError, zlib.error):
        return True  # Whatever it held, it is damaged.


def _not_read(path: str) -> InputError:
    start, named = _start(path), split_suffix(path)[1]
    if start.startswith(b"MATLAB"):
        hint = "save it from MATLAB with -v7.3"
    elif start.startswith(b"PK") or decompressor(path):
        hint = "unpack the archive first"
    else:
        hint = f"it is named as {named.name}, but does not start like it" if named else "convert it"
    return InputError(f"{path} is not a format that is read ({FORMAT_NAMES}); {hint}")
