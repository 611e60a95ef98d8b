"""Files that are compressed as a whole."""

import bz2
import gzip
from collections.abc import Callable
from io import BufferedIOBase

_STREAMS: dict[bytes, Callable[[str], BufferedIOBase]] = {b"\x1f\x8b\x08": gzip.GzipFile, b"BZh": bz2.BZ2File}


def decompressor(path: str) -> Callable[[str], BufferedIOBase] | None:
    """What opens the file's true content, if it is compressed."""
    with open(path, "rb") as file:
        return _STREAMS.get(file.read(3))
