"""How a block of threads transforms lines: the passes, and how many lines it takes at once."""

import functools
import itertools
import math
from typing import NamedTuple

from arena.backends.cuda.codegen.kernels import pieces
from arena.graph.schedule import Lines
from arena.layout import Shape

LONGEST = 8192
LARGEST_RADIX, MOST_POINTS, MOST_THREADS = 16, 32, 1024
BANK_BYTES = 128  # that shared memory serves at once
SECTOR_BYTES = 32  # the least that global memory moves
REGISTER_BYTES = 1 << 18  # of a multiprocessor, half of which may hold points
# With fewer blocks a large card stands partly idle, and with fewer points in all it waits on each thread's chain.
ENOUGH_BLOCKS, ENOUGH_POINTS = 256, 1 << 20


class Tile(NamedTuple):
    """As `Line` in lines.cuh. Lines that are neighbours in memory are interleaved, in threads and in `shared`."""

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
    """Threads that have no butterfly in a pass wait for those that have one."""
    return pieces(points, radix) * radix / points * (2 + math.log2(radix))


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
    """The cheapest passes and their cost. A last one of radix 1 only puts the points back in their threads."""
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
    length, item = lines.length // (1 + lines.paired), lines.complex_dtype.itemsize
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
    if lines.inner == 1 and sharers < banks:  # several lines share each access
        pitch += (sharers - pitch) % banks
    return Tile(length, points, tuple(passes), count, pitch, max(pitch * item, sharers * 16) * count)


@functools.lru_cache(maxsize=256)
def best_tile(lines: Lines, most_shared: int) -> Tile | None:
    """None, where cuFFT has to do it, or does it better."""
    length, item = lines.length // (1 + lines.paired), lines.complex_dtype.itemsize
    if not 2 <= length <= LONGEST or (lines.real and lines.length < 3) or 210**13 % length:
        return None
    total = lines.outer * lines.inner
    wanted = (128 if total * length >= ENOUGH_POINTS else 64) // item

    def cost(points: int) -> float:
        return _radices(length, points)[0] * (1 + abs(math.log2(points / wanted)) / 4)

    for points in sorted((each for each in range(2, MOST_POINTS + 1) if not length % each), key=cost):
        for count in _counts(lines, length // points, item) if cost(points) < math.inf else ():
            tile = tile_of(lines, points, count)
            if tile.threads <= MOST_THREADS and tile.shared <= min(most_shared, REGISTER_BYTES * 0.6):
                return tile
    return None


def _counts(lines: Lines, sharers: int, item: int) -> list[int]:
    """The numbers of lines to try for a block, best first."""
    total = lines.outer * lines.inner
    least = max(SECTOR_BYTES // item if lines.inner > 1 else 1, 32 // sharers if 32 % sharers == 0 else 1)
    most = (
        max(256 // sharers, 2 * SECTOR_BYTES // item * (sharers <= 64)) if lines.inner > 1 else 128 // sharers
    )
    counts = [least << shift for shift in range(8, 0, -1)]
    return [*(count for count in counts if count <= most and total // count >= ENOUGH_BLOCKS), least]
