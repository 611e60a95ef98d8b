"""Reading an HDF5 dataset in pieces. h5py holds one lock for all of its work, decoding included."""

import ctypes
import functools
import itertools
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from arena.io.lazy_arrays import Pixels, Region, end_to_end
from arena.io.optional import require
from arena.io.pieces import FEWEST_BYTES, Encoded, Piece, Unusual, read_pieces

_DEFLATE, _SHUFFLE, _BITSHUFFLE = 1, 2, 32008
# By the number that a dataset's fifth setting of that filter has.
_BITSHUFFLE_CODECS = {2: "lz4", 3: "zstd"}
# A chunk's bytes, and those of each block in it.
_BITSHUFFLE_HEADER = struct.Struct(">QI")

# Fills a contiguous array with a chunk's bytes as they were before it was encoded.
Decode = Callable[[Encoded, Pixels], None]


class StoredDataset:
    """An h5py dataset as a lazy array."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.shape: tuple[int, ...] = dataset.shape
        self.dtype: np.dtype[Any] = dataset.dtype
        self.chunks: tuple[int, ...] | None = dataset.chunks

    def __getitem__(self, region: Region, /) -> Pixels:
        pixels: Pixels = self._dataset[region]
        return pixels

    def read_into(self, region: Region, out: Pixels) -> bool:
        return read_pieces(lambda: self._descriptor, self._pieces(region, out))

    def _pieces(self, region: Region, out: Pixels) -> Iterator[Piece]:
        if self._descriptor < 0:
            raise Unusual
        if self.chunks is None:
            if (offset := self._dataset.id.get_offset()) is None:
                raise Unusual
            yield from end_to_end(offset, self.shape, self.dtype, region, out)
            return
        chunks, decode = self.chunks, self._decode
        grid = [
            range(part.start // side, -(-part.stop // side))
            for part, side in zip(region, chunks, strict=True)
        ]
        # HDF5 does better with small chunks, and with those that are mostly unwanted, since it keeps them.
        pixels = math.prod(chunks)
        if pixels * self.dtype.itemsize < FEWEST_BYTES or math.prod(map(len, grid)) * pixels > 4 * out.size:
            raise Unusual
        for place in itertools.product(*grid):
            offset, length = self._index[place].tolist()
            if not length:
                raise Unusual
            target, within = zip(*map(_overlap, region, place, chunks), strict=True)
            part = out[target]
            if part.shape != chunks or part.dtype != self.dtype or not part.flags.c_contiguous:
                yield Piece(offset, length, part, functools.partial(self._decode_part, within))
            else:
                yield Piece(offset, length, part, None if decode is _copy else decode)

    def _decode_part(self, within: Region, data: Encoded, target: Pixels) -> None:
        assert self.chunks is not None
        self._decode(data, chunk := np.empty(self.chunks, self.dtype))
        target[...] = chunk[within]

    @functools.cached_property
    def _descriptor(self) -> int:
        """Of the file, if its bytes are the values at the offsets that HDF5 gives. Otherwise it is -1."""
        dataset, h5py = self._dataset, require("h5py", "reading HDF5")
        file = dataset.file
        # A file that this process also writes may lag behind, and releases differ on offsets after a block.
        plain = (file.driver, file.mode, file.userblock_size) == ("sec2", "r", 0)
        if not plain or dataset.id.get_type() != h5py.h5t.py_create(self.dtype):
            return -1
        # Some releases misplace the chunks of a dataset that can grow along a later axis.
        return int(file.id.get_vfd_handle()) if dataset.maxshape[1:] == self.shape[1:] else -1

    @functools.cached_property
    def _index(self) -> Pixels:
        """Each chunk's offset and length. That is 0 if it was never written, or has skipped a filter."""
        chunks = self.chunks or ()
        index = np.zeros(
            [*(-(-size // side) for size, side in zip(self.shape, chunks, strict=True)), 2], np.int64
        )

        def note(chunk: Any) -> None:
            if not chunk.filter_mask:
                index[tuple(map(int.__floordiv__, chunk.chunk_offset, chunks))] = (
                    chunk.byte_offset,
                    chunk.size,
                )

        self._dataset.id.chunk_iter(note)  # Asking for one chunk goes through them all too.
        return index

    @functools.cached_property
    def _decode(self) -> Decode:
        properties, size = self._dataset.id.get_create_plist(), self.dtype.itemsize
        filters = [properties.get_filter(number) for number in range(properties.get_nfilters())]
        codes = [each[0] for each in filters]
        if not codes:
            return _copy
        if codes == [_DEFLATE] or (codes == [_SHUFFLE, _DEFLATE] and filters[0][2] == (size,)):
            return functools.partial(_inflate, size if _SHUFFLE in codes else 1)
        if codes == [_BITSHUFFLE] and filters[0][2][2] == size:
            return functools.partial(_unshuffle_bits, _bitshuffle(_BITSHUFFLE_CODECS[filters[0][2][4]]))
        raise Unusual


def _overlap(wanted: slice, number: int, side: int) -> tuple[slice, slice]:
    """Along one axis, where it lies in what is wanted and in the chunk."""
    first = number * side
    start, stop = max(wanted.start, first), min(wanted.stop, first + side)
    return slice(start - wanted.start, stop - wanted.start), slice(start - first, stop - first)


def _bytes(target: Pixels, width: int) -> Pixels:
    return target.reshape(-1).view(np.uint8).reshape(-1, width)


def _copy(data: Encoded, target: Pixels) -> None:
    target[...] = np.frombuffer(data, target.dtype).reshape(target.shape)


def _inflate(width: int, data: Encoded, target: Pixels) -> None:
    """Shuffling has put the first bytes of all values first, and so on for the `width` of one."""
    stream = zlib.decompressobj()
    planes = np.frombuffer(stream.decompress(data, target.nbytes + 1), np.uint8)
    if not stream.eof:  # Its checksum was not reached.
        raise Unusual
    for column, plane in zip(
        _bytes(target, width).T, planes.reshape(width, target.nbytes // width), strict=True
    ):
        column[...] = plane


@functools.cache
def _bitshuffle(codec: str) -> Any:
    """The function that HDF5's own filter calls."""
    library = require("hdf5plugin", "reading bitshuffled HDF5").get_config().registered_filters["bshuf"]
    function = getattr(ctypes.CDLL(library), f"bshuf_decompress_{codec}")
    function.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] * 3
    function.restype = ctypes.c_int64
    return function


def _unshuffle_bits(decompress: Any, data: Encoded, target: Pixels) -> None:
    nbytes, block = _BITSHUFFLE_HEADER.unpack_from(data)
    blocks, size = np.frombuffer(data, np.uint8, offset=_BITSHUFFLE_HEADER.size), target.itemsize
    if nbytes != target.nbytes:
        raise Unusual
    if decompress(blocks.ctypes.data, target.ctypes.data, target.size, size, block // size) != len(blocks):
        raise Unusual
