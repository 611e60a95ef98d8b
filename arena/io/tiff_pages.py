"""Where the pixels of a TIFF's pages lie, and reading those in pieces."""

import functools
import operator
import struct
from array import array as compact_list
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from arena.io.lazy_arrays import Pixels
from arena.io.pieces import Encoded, Piece, Unusual, plain_pieces, read_pieces

# The tags that bear on a page's kind, shape, type and decoding.
_LAYOUT = {254, 255, 256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 322, 323, 338, 339, 530, 32997, 32998}
# The tags of the offsets and the lengths, of tiles and of strips.
_SEGMENTS = ((324, 325), (273, 279))
_INTEGERS = {3: "H", 4: "I", 16: "Q"}
# These need tables from the page's other tags.
_JPEG = (6, 7, 33007, 34892)
_MOST_LAYOUTS = 16


class _Page(NamedTuple):
    """Under tifffile's names. `keyframe` is a parsed page of the same layout."""

    keyframe: Any
    dataoffsets: tuple[int, ...]
    databytecounts: tuple[int, ...]


class Directories:
    """A file's pages, first asked for in order. tifffile parses one of each layout, as that is slow.

    A page of a small frame would take ten times as long to parse as to read.
    """

    def __init__(self, tiff: Any) -> None:
        self._tiff, self._format = tiff, tiff.tiff
        self._keyframes: dict[object, Any] = {}
        # tifffile repairs the directories of these.
        irregular = tiff.is_lsm or tiff.is_scanimage or tiff.is_ndpi or tiff.is_stk
        self._offsets = compact_list("Q", [] if irregular else [tiff.pages.first.offset])

    def page(self, number: int) -> Any:
        try:
            layout, offsets, lengths = self._read(number)
        except (LookupError, OSError, OverflowError, ValueError, struct.error):
            return self._tiff.pages.get(number, aspage=True)
        if (keyframe := self._keyframes.get(layout)) is not None:
            return _Page(keyframe, offsets, lengths)
        page = self._tiff.pages.get(number, aspage=True)
        if len(self._keyframes) < _MOST_LAYOUTS and page.dataoffsets == offsets:
            self._keyframes[layout] = page
        return page

    def _read(self, number: int) -> tuple[object, tuple[int, ...], tuple[int, ...]]:
        file, form = self._tiff.filehandle, self._format
        file.seek(self._offsets[number])
        (count,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
        directory = _directory(form.byteorder, form.offsetsize, count)
        fields = directory.unpack(file.read(directory.size))
        if number == len(self._offsets) - 1:
            self._offsets.append(fields[-1])
        layout, first, second = _places(fields[:-1:4])
        offsets, lengths = (
            self._values(*fields[first : first + 3]),
            self._values(*fields[second : second + 3]),
        )
        return (layout(fields), len(offsets)), offsets, lengths

    def _values(self, kind: int, count: int, value: bytes) -> tuple[int, ...]:
        code = f"{self._format.byteorder}{count}{_INTEGERS[kind]}"
        if (size := struct.calcsize(code)) > len(value):
            file = self._tiff.filehandle
            file.seek(struct.unpack(self._format.offsetformat, value)[0])
            value = file.read(min(size, file.size))
        return struct.unpack_from(code, value)


@functools.lru_cache(_MOST_LAYOUTS)
def _directory(order: str, width: int, count: int) -> struct.Struct:
    """Each tag's code, type, count and value, and then the offset of the next directory."""
    if count > 1 << 12:
        raise ValueError("too many tags")
    number = "Q" if width == 8 else "I"
    return struct.Struct(order + f"HH{number}{width}s" * count + number)


@functools.lru_cache(_MOST_LAYOUTS)
def _places(codes: tuple[int, ...]) -> tuple[Callable[[Any], object], int, int]:
    """What picks the layout from a directory's fields, and where the segments' two tags have their type."""
    layout = [4 * at + field for at, code in enumerate(codes) if code in _LAYOUT for field in range(4)]
    offsets, lengths = _SEGMENTS[_SEGMENTS[0][0] not in codes]
    return operator.itemgetter(0, *layout), 4 * codes.index(offsets) + 1, 4 * codes.index(lengths) + 1


def read_pages(tiff: Any, page_at: Callable[[int], Any], numbers: Iterable[int], out: Pixels) -> bool:
    """Whole grey pages into `out`, which has an entry for each. Gives whether it could."""
    pages = zip(map(page_at, numbers), out, strict=True)
    pieces = (piece for page, target in pages for piece in _pieces(tiff, page, target))
    return read_pieces(tiff.filehandle.fileno, pieces)


def _pieces(tiff: Any, page: Any, target: Pixels) -> Iterator[Piece]:
    key, offsets, lengths = page.keyframe, page.dataoffsets, page.databytecounts
    if key.parent is not tiff or key.shaped != (1, 1, *target.shape, 1) or key.compression in _JPEG:
        raise Unusual
    if not all(offsets) or not all(lengths):  # A sparse file leaves empty strips and tiles out.
        raise Unusual
    if key.is_final and not key.is_tiled and _lie_end_to_end(offsets, lengths, key.nbytes):
        yield from plain_pieces(offsets[0], key.dtype.newbyteorder(tiff.byteorder), target)
        return
    rows, columns = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)
    corners = [(y, x) for y in range(0, len(target), rows) for x in range(0, key.imagewidth, columns)]
    for number, ((y, x), offset, length) in enumerate(zip(corners, offsets, lengths, strict=True)):
        decode = functools.partial(_decode, key.decode, number)
        yield Piece(offset, length, target[y : y + rows, x : x + columns], decode)


def _lie_end_to_end(offsets: Sequence[int], lengths: Sequence[int], nbytes: int) -> bool:
    """Writers often misstate the length of a lone strip, so tifffile does not heed it."""
    ends = tuple(map(operator.add, offsets, lengths))
    return len(offsets) == 1 or (tuple(offsets[1:]) == ends[:-1] and sum(lengths) == nbytes)


def _decode(decode: Callable[..., Any], number: int, data: Encoded, target: Pixels) -> None:
    rows, columns = target.shape
    target[...] = decode(bytes(data), number)[0][0, :rows, :columns, 0].reshape(rows, columns)
