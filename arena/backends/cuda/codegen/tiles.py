"""How a block of threads transforms lines: the passes, and how many lines it takes at once."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from arena.backends.cuda.codegen.kernels import pieces
from arena.graph.schedule import Lines
from arena.layout import Shape

LONGEST = 8192
LARGEST_RADIX, MOST_POINTS, MOST_THREADS = 21, 32, 1024
EXCHANGE_COST = 4  # of a trip through shared memory, in butterflies of radix 2
BANK_BYTES = 128  # that shared memory serves at once
SECTOR_BYTES = 32  # the least that global memory moves
MOST_POINT_BYTES = 1 << 17  # of a block: half of a multiprocessor's registers
# A large card stands partly idle with fewer blocks, and with fewer points it waits on each thread's chain.
ENOUGH_BLOCKS, FEW_POINTS = 120, 1 << 16
SMALL_FRAME = 4096  # points that one block transforms sooner than two kernels start


class Tile(NamedTuple):
    """As `Line` in lines.cuh."""

    length: int  # of the complex transform
    points: int
    passes: tuple[tuple[int, int], ...]  # each radix and gap
    lines: int
    pitch: int
    shared: int  # bytes

    @property
    def sharers(self) -> int:
        return self.length // self.points

    @property
    def threads(self) -> int:
        return self.sharers * self.lines


def _pass_cost(radix: int, points: int) -> float:
    """Threads that have no butterfly in a pass wait for those that have one, but let other warps run."""
    return math.sqrt(pieces(points, radix) * radix / points) * (EXCHANGE_COST + math.log2(radix))


@functools.cache
def _middle(length: int, points: int) -> tuple[float, Shape]:
    options = [
        (cost + _pass_cost(radix, points), (radix, *rest))
        for radix in range(2, LARGEST_RADIX + 1)
        if not length % radix
        for cost, rest in [_middle(length // radix, points)]
    ]
    return min(options, default=(0 if length == 1 else math.inf, ()))


@functools.cache
def _radices(length: int, points: int) -> tuple[float, Shape]:
    """The cheapest passes and their cost. A last one of radix 1 only reorders the points."""
    if length == points <= LARGEST_RADIX:
        return _pass_cost(length, points), (length,)
    ends = [radix for radix in range(LARGEST_RADIX, 0, -1) if not points % radix]
    options = [
        (round(cost + _pass_cost(first, points) + _pass_cost(last, points), 6), (first, *rest, last))
        for first, last in itertools.product(ends[:-1], ends)
        if not length % (first * last)
        for cost, rest in [_middle(length // (first * last), points)]
    ]
    return min(options, key=lambda option: option[0], default=(math.inf, ()))


def tile_of(lines: Lines, points: int, count: int) -> Tile:
    length, item = _complex_length(lines), lines.complex_dtype.itemsize
    banks, radices = (
        max(BANK_BYTES // item // (count if lines.inner > 1 else 1), 1),
        _radices(length, points)[1],
    )
    passes, done, pitch = [], 1, length
    for radix in radices:
        merged = done * radix
        gap = 1 - radix % 2 if done == 1 else (done - merged) % banks if merged >= 2 * banks else 0
        gap *= banks > 1 and merged < length
        passes.append((radix, gap))
        done, pitch = merged, max(pitch, length + length // merged * gap)
    sharers = length // points
    if lines.inner == 1:
        pitch = max(pitch, length + lines.paired)  # a frame's rows hand over their Nyquist term too
        pitch += (sharers - pitch) % banks if sharers < banks else 0  # several lines share each access
    return Tile(length, points, tuple(passes), count, pitch, max(pitch * item, sharers * 16) * count)


@functools.lru_cache(maxsize=256)
def best_tiles(kinds: tuple[Lines, ...], most_shared: int) -> dict[Lines, Tile] | None:
    """For one kernel that transforms all these. None, where it cannot, or cuFFT does it better."""
    if len(kinds) > 2 or not all(map(_is_supported, kinds)):
        return None
    for tiles in _for_a_frame(*kinds) if len(kinds) == 2 else ([tile] for tile in _for_lines(*kinds)):
        nbytes = min(tile.length * tile.lines for tile in tiles) * kinds[0].complex_dtype.itemsize
        shared, threads = max(tile.shared for tile in tiles), max(tile.threads for tile in tiles)
        if threads <= MOST_THREADS and nbytes <= MOST_POINT_BYTES and shared <= most_shared:
            return dict(zip(kinds, tiles, strict=True))
    return None


def _complex_length(lines: Lines) -> int:
    return lines.length // (1 + lines.paired)


def _is_supported(lines: Lines) -> bool:
    return 2 <= _complex_length(lines) <= LONGEST and not 210**13 % lines.length


def _points(wanted: float, *lengths: int) -> list[int]:
    """What a thread could hold, best first."""

    def cost(points: int) -> float:
        return sum(_radices(each, points)[0] for each in lengths) * (1 + abs(math.log2(points / wanted)) / 2)

    divisors = [each for each in range(2, MOST_POINTS + 1) if not math.gcd(*lengths) % each]
    return sorted((each for each in divisors if cost(each) < math.inf), key=cost)


def _for_lines(lines: Lines) -> Iterator[Tile]:
    """Best first, as measured on an H100."""
    length, item, total = _complex_length(lines), lines.complex_dtype.itemsize, lines.outer * lines.inner
    wanted = 4 if total * length <= FEW_POINTS else 8
    if length > 2048:
        wanted = 16
    elif lines.inner > 1 and length > 1024:  # eight columns fit, and are worth having many points in a thread
        wanted = 32 if length > 1536 else 12
    for points in _points(max(wanted * 8 // item, 4), length):
        sharers = length // points
        least = max(SECTOR_BYTES // item if lines.inner > 1 else 1, 32 // sharers if not 32 % sharers else 1)
        most = max(2 * SECTOR_BYTES // item, 512 // sharers) if lines.inner > 1 else 128 // sharers
        counts = [least << shift for shift in range(8, 0, -1)]
        for count in (*(each for each in counts if each <= most and total // each >= ENOUGH_BLOCKS), least):
            yield tile_of(lines, points, count)


def _for_a_frame(*kinds: Lines) -> Iterator[list[Tile]]:
    rows, columns = sorted(kinds, key=lambda lines: lines.inner)
    width, item = _complex_length(rows), rows.complex_dtype.itemsize
    is_frame = (rows.inner, rows.outer) == (1, columns.outer * columns.length)
    is_frame &= (columns.inner, columns.dtype) == (width + rows.paired, rows.complex_dtype)
    if not is_frame or rows.real != rows.paired:
        return
    size = width * columns.length
    for points in _points(64 // item, width, columns.length):
        if not size // points % 32 and (size <= SMALL_FRAME or columns.outer >= ENOUGH_BLOCKS):
            across, down = tile_of(rows, points, columns.length), tile_of(columns, points, columns.inner)
            # The threads of the Nyquist column have rows of their own to work on, which nothing reads.
            across = across._replace(shared=across.pitch * item * pieces(down.threads, across.sharers))
            yield [across if each is rows else down for each in kinds]
