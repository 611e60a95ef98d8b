"""Which reader takes which file."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass

from arena.io.detectors import read_cbf, read_edf
from arena.io.errors import InputError
from arena.io.fits import read_fits
from arena.io.hdf5 import read_hdf5
from arena.io.mrc import read_mrc
from arena.io.npy import read_npy
from arena.io.pictures import read_bmp, read_jpeg, read_png
from arena.io.series import Contents, Request
from arena.io.tiff import read_tiff


@dataclass(frozen=True)
class Format:
    name: str
    read: Callable[[Request], Contents]
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...] = ()


FORMATS = (
    Format(
        "TIFF", read_tiff, (".tif", ".tiff", ".btf", ".lsm", ".stk"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    ),
    Format("HDF5", read_hdf5, (".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".cxi"), (b"\x89HDF\r\n",)),
    Format(".npy", read_npy, (".npy",), (b"\x93NUMPY",)),
    Format("PNG", read_png, (".png",), (b"\x89PNG",)),
    Format("JPEG", read_jpeg, (".jpg", ".jpeg"), (b"\xff\xd8\xff",)),
    Format("BMP", read_bmp, (".bmp",)),
    Format("EDF", read_edf, (".edf", ".edf.gz", ".edf.bz2")),
    Format("CBF", read_cbf, (".cbf", ".cbf.gz", ".cbf.bz2"), (b"###CBF",)),
    Format("MRC", read_mrc, (".mrc", ".mrcs", ".st", ".ali", ".preali", ".rec", ".map")),
    Format("FITS", read_fits, (".fits", ".fit", ".fts", ".fits.gz", ".fits.fz", ".fz"), (b"SIMPLE  =",)),
)
FORMAT_NAMES = ", ".join(kind.name for kind in FORMATS)


def split_suffix(name: str) -> tuple[str, Format | None]:
    """A file's name without its suffix, and the format that the suffix stands for."""
    lowered = name.lower()
    for kind in FORMATS:
        for suffix in kind.suffixes:
            if lowered.endswith(suffix):
                return name[: -len(suffix)], kind
    return name, None


def identify(path: str) -> Format:
    """The format by the file's first bytes, since suffixes can lie, or else by its suffix."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise InputError(f"{path} is not a regular file; frames are read out of order, so save them first")
    with open(path, "rb") as file:
        start = file.read(16)
    if not start:
        raise InputError(f"{path} is empty")
    kind = next((kind for kind in FORMATS if start.startswith(kind.signatures)), split_suffix(path)[1])
    if kind is None:
        hint = "unpack the archive first" if start.startswith((b"PK", b"\x1f\x8b")) else "convert it"
        raise InputError(f"{path} is in none of the formats that can be read ({FORMAT_NAMES}); {hint}")
    return kind
