"""Kernels that transform lines, with a loop before, between and after the transforms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from arena.backends.cuda.codegen.bodies import CHUNK, KEPT, LANE, Body, Parameters, indented
from arena.backends.cuda.codegen.generated import Launch, combiner, launch_of, neutral
from arena.backends.cuda.codegen.kernels import pieces
from arena.backends.cuda.codegen.tiles import Tile
from arena.backends.cuda.codegen.types import c_type
from arena.graph.dtypes import real_dtype
from arena.graph.indices import unravel, variable
from arena.graph.node import Node
from arena.graph.schedule import Kernel, Lines, Loop, Storage

# Two blocks of this size fit a multiprocessor only if a thread keeps to 128 registers.
RESIDENT_THREADS = 512


def blocks_of(lines: Lines, tile: Tile) -> int:
    return pieces(lines.outer * lines.inner, tile.lines)


def transforming(kernel: Kernel, tile: Tile, partials: Mapping[Node, Storage]) -> Launch:
    """Each block leaves its total of each fold in `partials`."""
    lines = kernel.transforms[0].attributes[0]
    parameters, count, across = Parameters(), lines.outer * lines.inner, lines.inner > 1
    real, point = c_type(real_dtype(lines.dtype)), c_type(lines.complex_dtype)
    passes = ", ".join(f"Pass<{radix}, {gap}>" for radix, gap in tile.passes)
    own, sharer = (
        (f"% {tile.lines}", f"/ {tile.lines}") if across else (f"/ {tile.sharers}", f"% {tile.sharers}")
    )
    statements = [
        f"{point}* const shared = dynamic_memory<{point}>();",
        f"const Index own = threadIdx.x {own}, sharer = threadIdx.x {sharer}, line = blockIdx.x * Index({tile.lines}) + own;",
        # Threads without a line repeat the last one, since they must reach each barrier.
        f"const bool active = {f'line < {count}' if count % tile.lines else 'true'};",
        f"const Index kept = active ? line : {count - 1};",
        f"const Line<{real}, {tile.length}, {tile.points}, {tile.lines if across else 1}, {passes}> fft{{",
        f"    shared + own * {1 if across else tile.pitch}, unsigned(sharer)}};",
        f"{point} points[{tile.points + 1}] = {{}};",
    ]
    for number, fold in enumerate(kernel.folds):
        statements += [combiner(number, fold), f"auto total{number} = {neutral(fold)};"]
    for loop, before, after in zip(
        kernel.loops, [None, *kernel.transforms], [*kernel.transforms, None], strict=True
    ):
        statements += ["{", *indented(_loop(kernel, loop, lines, tile, parameters, before, after)), "}"]
        statements += [_call(lines, after)] if after else []
    for number, fold in enumerate(kernel.folds):
        statements += [
            f"total{number} = block_total<{tile.threads}>(shared, total{number}, combine{number});",
            f"if (!threadIdx.x) {parameters.array(partials[fold], fold.dtype)}[blockIdx.x] = total{number};",
        ]
    launch = launch_of(
        parameters,
        blocks_of(lines, tile),
        count * lines.length,
        statements,
        "lines.cuh",
        f"{tile.threads}, {max(RESIDENT_THREADS // tile.threads, 1)}",
    )
    return launch._replace(threads=tile.threads, shared=tile.shared)


def _call(lines: Lines, transform: Node) -> str:
    inverse = transform.attributes[1]
    if lines.paired:
        return f"fft.{'to' if inverse else 'from'}_pairs(points);"
    return (
        "fft.to_reals(points);"
        if lines.real and inverse
        else f"fft.transform<{1 if inverse else -1}>(points);"
    )


def _loop(
    kernel: Kernel,
    loop: Loop,
    lines: Lines,
    tile: Tile,
    parameters: Parameters,
    before: Node | None,
    after: Node | None,
) -> Sequence[str]:
    """All loads come before any store, since the compiler could not move them there itself."""
    neighbour = before or (after and after.inputs[0])
    assert neighbour is not None
    is_real = neighbour.dtype.kind == "f"
    length = lines.length // 2 + 1 if lines.real and not is_real else lines.length
    width = 2 if is_real and lines.paired else 1
    chunks = length // width
    count, line = pieces(chunks, tile.sharers), variable(KEPT, lines.outer * lines.inner)
    along = variable(CHUNK, chunks) * width + variable(LANE, width)
    place = (line // lines.inner * length + along) * lines.inner + line % lines.inner
    coordinates = unravel(variable(0, lines.outer * length * lines.inner), loop.shape)
    point = "part(points[point], lane)" if is_real else "points[point]"

    def for_each_point(body: Body, condition: str | None = None) -> list[str]:
        inside = [f"if ({condition}) {{", *indented(body.lines()), "}"] if condition else body.lines()
        beyond = chunks % tile.sharers
        start = [
            f"const Index wanted = sharer + {tile.sharers} * point;",
            f"const bool counts = active{f' && (point < {count - 1} || wanted < {chunks})' if beyond else ''};",
            f"const Index chunk = {f'point < {count - 1} || wanted < {chunks} ? wanted : {chunks - 1}' if beyond else 'wanted'};",
        ]
        return [
            "#pragma unroll",
            f"for (int point = 0; point < {count}; ++point) {{",
            *indented([*start, *inside]),
            "}",
        ]

    body = Body(parameters, coordinates, [place], width)
    if before is not None:
        body.take(before, point)
    body.compute(kernel.nodes[loop])
    held = {store.value: f"held{next(parameters.serials)}" for store in loop.stores}
    body.each += [f"{name}[point][lane] = {body.names[value]};" for value, name in held.items()]
    for number, fold in enumerate(kernel.folds if loop is kernel.folded else ()):
        value = f"cast<{c_type(fold.dtype)}>({body.names[fold.inputs[0]]})"
        body.each.append(f"if (counts) total{number} = combine{number}(total{number}, {value});")
    if after is not None:
        body.each.append(f"{point} = {body.names[after.inputs[0]]};")
        body.each += ["points[point].im = 0;"] * (is_real and not lines.paired)
    storing = Body(
        parameters,
        coordinates,
        [place],
        width,
        {value: f"{name}[point][lane]" for value, name in held.items()},
    )
    storing.store(loop.stores)
    return [
        *(f"{c_type(value.dtype)} {name}[{count}][{width}];" for value, name in held.items()),
        *for_each_point(body),
        *(for_each_point(storing, "counts") if held else ()),
    ]
