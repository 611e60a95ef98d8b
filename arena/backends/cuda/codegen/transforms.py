"""Kernels that transform lines, with a loop before, between and after the transforms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from arena.backends.cuda.codegen.bodies import CHUNK, KEPT, LANE, Body, Parameters, indented
from arena.backends.cuda.codegen.folds import WARP
from arena.backends.cuda.codegen.generated import Launch, combiner, launch_of, neutral
from arena.backends.cuda.codegen.kernels import pieces
from arena.backends.cuda.codegen.tiles import Tile
from arena.backends.cuda.codegen.types import c_type
from arena.graph import operations
from arena.graph.dtypes import real_dtype
from arena.graph.indices import Index, combination, unravel, variable
from arena.graph.node import Node
from arena.graph.schedule import Kernel, Lines, Loop, Storage

# A multiprocessor holds this many threads if each keeps to 128 registers.
RESIDENT_THREADS, REGISTER_BYTES = 512, 1 << 18
SCHEDULERS = 4  # each with its share of those registers, and of the warps
# A transform keeps about this many times its points in registers, and these bytes besides.
BUSY_FACTOR, BUSY_BYTES = 3, 96
LARGE_OPERANDS = 8 << 20  # bytes, which the cache would lose between one frame and the next


def _run_of(kernel: Kernel, lines: Lines, tile: Tile) -> int:
    """How many lines follow each other in memory. A block stays within a row that has a gap after it."""
    gapped = any(each.gap for each in (*kernel.reads, *kernel.writes))
    return kernel.row if kernel.row and gapped else lines.outer * lines.inner


def blocks_of(kernel: Kernel, tiles: Mapping[Lines, Tile]) -> int:
    lines, tile = next(iter(tiles.items()))
    run = _run_of(kernel, lines, tile)
    return lines.outer * lines.inner // run * pieces(run, tile.lines)


def transforming(
    kernel: Kernel, tiles: Mapping[Lines, Tile], odd: bool, partials: Mapping[Node, Storage]
) -> Launch:
    """With two `tiles`, a block has a whole frame. Each block leaves its totals in `partials`."""
    parameters, names = Parameters(), {lines: "columns" if lines.inner > 1 else "rows" for lines in tiles}
    lines, tile = next(iter(tiles.items()))
    count = max(each.outer * each.length * each.inner for each in tiles)
    point, threads = c_type(lines.complex_dtype), max(each.threads for each in tiles.values())
    statements = [f"{point}* const shared = dynamic_memory<{point}>();"]
    # Every other kernel runs backwards, and so starts on what the last one left in the cache.
    block, blocks = "(gridDim.x - 1 - blockIdx.x)" if odd else "blockIdx.x", blocks_of(kernel, tiles)
    if (frames := _frames_in_turn(kernel)) > 1 and not blocks % frames:
        block = f"{block} % {frames} * {blocks // frames} + {block} / {frames}"
    statements += [f"const unsigned block = {block};", f"__builtin_assume(threadIdx.x < {threads});"]
    for each, name in names.items():
        passes = ", ".join(f"Pass<{radix}, {gap}>" for radix, gap in tiles[each].passes)
        length, points, _, together, pitch, _ = tiles[each]
        sizes = f"{length}, {points}, {together}, {0 if each.inner > 1 else pitch}"
        statements.append(
            f"const Line<{c_type(real_dtype(each.dtype))}, {sizes}, {passes}> {name}(shared, block);"
        )
    statements.append(f"{point} points[{tile.points + 1}] = {{}};")
    for number, fold in enumerate(kernel.folds):
        statements += [combiner(number, fold), f"auto total{number} = {neutral(fold)};"]
    sides = zip(kernel.loops, [None, *kernel.transforms], [*kernel.transforms, None], strict=True)
    writers = [_LoopWriter(kernel, loop, tiles, parameters, before, after) for loop, before, after in sides]
    if kernel.loop.window and not kernel.folds and not any(each.stores for each in kernel.loops[:-1]):
        statements += writers[-1].early_exit()
    statements += writers[0].statements()
    # What the later loops read is fetched during the first transform, as far as registers are spare.
    busy = BUSY_FACTOR * tile.points * lines.complex_dtype.itemsize + BUSY_BYTES
    # Whole frames meet many barriers, so they gain more from other blocks than from registers.
    is_light = len(tiles) > 1 and tile.points * lines.complex_dtype.itemsize <= 64
    resident = max(RESIDENT_THREADS * (1 + is_light) // threads, 1)
    spare = (
        REGISTER_BYTES // (pieces(resident * pieces(threads, WARP), SCHEDULERS) * SCHEDULERS * WARP) - busy
    )
    for writer in writers[1:]:
        fetched, spare = writer.fetch_early(spare)
        statements += fetched
    for transform, (earlier, writer) in zip(kernel.transforms, itertools.pairwise(writers), strict=True):
        following, inverse = transform.attributes
        if earlier.name != writer.name:
            statements.append(f"rows.to_{writer.name}<{max(each.inner for each in tiles)}>(points, columns);")
        statements += [f"{writer.name}.{_method(following, inverse)}(points);", *writer.statements()]
    for number, fold in enumerate(kernel.folds):
        statements += [
            f"total{number} = block_total<{threads}>(shared, total{number}, combine{number});",
            f"if (!threadIdx.x) {parameters.array(partials[fold], fold.dtype)}[blockIdx.x] = total{number};",
        ]
    bounds = f"{threads}, {resident}"
    launch = launch_of(parameters, blocks, count, statements, "lines.cuh", bounds)
    return launch._replace(threads=threads, shared=max(each.shared for each in tiles.values()))


def _frames_in_turn(kernel: Kernel) -> int:
    """Where a stack's frames share large operands, neighbouring blocks take the same row of each frame."""
    frames = kernel.loops[0].shape[0]
    common = {
        load.attributes[0]
        for loop, load in kernel.loads
        if loop.shape[:1] == (frames,) and 0 not in load.attributes[1].variables
    }
    return frames if not kernel.row and sum(each.nbytes for each in common) > LARGE_OPERANDS else 1


def _method(lines: Lines, inverse: bool) -> str:
    if lines.paired:
        return "to_pairs" if inverse else "from_pairs"
    return "to_reals" if lines.real and inverse else f"transform<{1 if inverse else -1}>"


def _block(statements: Sequence[str]) -> list[str]:
    return ["{", *indented(statements), "}"]


class _LoopWriter:
    """A loop over each thread's points. Of a real signal, a point has two elements."""

    def __init__(
        self,
        kernel: Kernel,
        loop: Loop,
        tiles: Mapping[Lines, Tile],
        parameters: Parameters,
        before: Node | None,
        after: Node | None,
    ) -> None:
        lines = (before or kernel.transforms[0]).attributes[0]
        self.name, tile = "columns" if lines.inner > 1 else "rows", tiles[lines]
        self._early: dict[Node, str] = {}
        self._has_spare_threads = any(each.threads > tile.threads for each in tiles.values())
        self._kernel, self._loop, self._lines, self._tile = kernel, loop, lines, tile
        self._parameters, self._before, self._after = parameters, before, after
        self._is_real = (before or kernel.transforms[0].inputs[0]).dtype.kind == "f"
        length = lines.length // 2 + 1 if lines.real and not self._is_real else lines.length
        self._width = 2 if self._is_real and lines.paired else 1
        self._chunks = length // self._width
        self._count = pieces(self._chunks, tile.sharers)
        line = variable(KEPT, lines.outer * lines.inner)
        along = variable(CHUNK, self._chunks) * self._width + variable(LANE, self._width)
        self._place = (line // lines.inner * length + along) * lines.inner + line % lines.inner
        shape = loop.window.shape if loop.window else loop.shape
        self._coordinates: Sequence[Index] = unravel(variable(0, math.prod(shape)), shape)
        self._misses: list[Index] = []
        if loop.window:
            self._misses = [each.at(self._coordinates).at([self._place]) for each in loop.window.misses]
            self._coordinates = [each.at(self._coordinates) for each in loop.window.coordinates]

    def _body(self, given: Mapping[Node, str] | None = None) -> Body:
        return Body(self._parameters, self._coordinates, [self._place], self._width, given)

    def _line(self) -> list[str]:
        """Threads without a line repeat the last one, since they must reach each barrier."""
        if self._has_spare_threads:
            last = self._tile.lines - 1
            return [
                f"const bool active = rows.own <= {last};",
                f"const Index kept = Index(block) * {last + 1} + (active ? rows.own : {last});",
            ]
        run, line = _run_of(self._kernel, self._lines, self._tile), f"{self.name}.number<Index>()"
        if not (spare := -run % self._tile.lines):
            return [f"const Index kept = {line};", "const bool active = true;"]
        start = ""
        if run < self._lines.outer * self._lines.inner:
            start, line = f"{line} / {run + spare} * {run} + ", f"{line} % {run + spare}"
        return [
            f"const bool active = {line} < {run};",
            f"const Index kept = {start}(active ? {line} : {run - 1});",
        ]

    def early_exit(self) -> list[str]:
        """For a block whose lines are all cropped away."""
        miss, body = combination((1, each) for each in self._misses if each.variables <= {KEPT}), self._body()
        test = f"if (!__syncthreads_or({body.is_zero(miss)})) return;"
        return _block([*self._line(), *body.before, test]) if miss.terms else []

    def fetch_early(self, spare: int) -> tuple[list[str], int]:
        """Also the bytes of registers that are still spare."""
        body, declarations = self._body(), []
        for load in (node for node in self._kernel.nodes[self._loop] if node.operation is operations.LOAD):
            nbytes = self._count * self._width * max(load.dtype.itemsize, 4)
            if nbytes <= spare and not load.inputs and load.attributes[1].variables:
                name = self._early[load] = f"early{next(self._parameters.serials)}"
                declarations.append(f"{c_type(load.dtype)} {name}[{self._count}][{self._width}];")
                body.compute([load])
                body.each.append(f"{name}[point][lane] = {body.names[load]};")
                spare -= nbytes
        fetching = _block([*self._line(), *self._for_each_point(body.lines())]) if body.each else []
        return [*declarations, *fetching], spare

    def statements(self) -> list[str]:
        """All loads come before any store, since the compiler could not move them there itself."""
        kernel, loop, body = self._kernel, self._loop, self._body()
        point = "part(points[point], lane)" if self._is_real else "points[point]"
        miss = combination((1, each) for each in self._misses)
        if self._before is not None:
            body.take(self._before, point)
        for load, name in self._early.items():
            body.take(load, f"{name}[point][lane]")
        body.compute(node for node in kernel.nodes[loop] if node not in self._early)
        held = {store.value: f"held{next(self._parameters.serials)}" for store in loop.stores}
        body.each += [f"{each}[point][lane] = {body.names[value]};" for value, each in held.items()]
        for number, fold in enumerate(kernel.folds if loop is kernel.folded else ()):
            value = f"cast<{c_type(fold.dtype)}>({body.names[fold.inputs[0]]})"
            condition = f"counts && {body.is_zero(miss)}" if miss.terms else "counts"
            body.each.append(f"if ({condition}) total{number} = combine{number}(total{number}, {value});")
        if self._after is not None:
            body.each.append(f"{point} = {body.names[self._after.inputs[0]]};")
            body.each += ["points[point].im = 0;"] * (self._is_real and not self._lines.paired)
        storing = self._body({value: f"{each}[point][lane]" for value, each in held.items()})
        storing.store(loop.stores, miss)
        return _block(
            [
                *self._line(),
                *(
                    f"{c_type(value.dtype)} {each}[{self._count}][{self._width}];"
                    for value, each in held.items()
                ),
                *self._for_each_point(body.lines()),
                *(self._for_each_point(["if (!counts) continue;", *storing.lines()]) if held else ()),
            ]
        )

    def _for_each_point(self, statements: list[str]) -> list[str]:
        wanted = f"{self.name}.sharer + {self._tile.sharers} * point"
        start = ["const bool counts = active;", f"const Index chunk = {wanted};"]
        if self._chunks % self._tile.sharers:
            start = [
                f"const bool exists = point < {self._count - 1} || {wanted} < {self._chunks};",
                "const bool counts = active && exists;",
                f"const Index chunk = exists ? {wanted} : {self._chunks - 1};",
            ]
        head = f"for (int point = 0; point < {self._count}; ++point) {{"
        return ["#pragma unroll", head, *indented([*start, *statements]), "}"]
