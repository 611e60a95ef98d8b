"""One kernel over a frame, or over a stack in batches that fit the arena."""

import math
from typing import Any

import arena.numpy as xp
from arena.compiled.function import compile
from arena.compiled.programs import Program, is_block, shared_scratch, staged
from arena.layout import DType, Layout, Span, span_of
from arena.runtime.call import Call, Data
from arena.runtime.output import Output
from arena.signal.checks import SKIP_THE_CHECK, Checks, refuse_non_finite
from arena.signal.modes import Geometry
from arena.signal.spectra import forward, inverse, transfer
from arena.signal.tiles import cut, in_tiles, joined

# Enough to fill a large GPU, and little enough to stay in its cache between passes.
BATCH_BYTES = 24 << 20


@compile
def kernel_spectrum(kernel: Any, geometry: Geometry, dtype: DType) -> Any:
    kernel = kernel.astype(dtype)
    if geometry.correlates and geometry.circular:
        return transfer(kernel, geometry.lengths).conj()
    return transfer(xp.flip(kernel).conj() if geometry.correlates else kernel, geometry.lengths)


@compile
def filtered(frames: Any, spectrum: Any, geometry: Geometry, dtype: DType) -> Any:
    frames, lengths = frames.astype(dtype), geometry.lengths
    if geometry.tile:
        return joined(inverse(forward(cut(frames, geometry), lengths) * spectrum, lengths), geometry)
    return inverse(forward(frames, lengths) * spectrum, lengths, dtype.kind == "f")[..., *geometry.wanted]


@compile
def combined(frames: Any, kernel: Any, geometry: Geometry, dtype: DType) -> Any:
    return filtered(frames, kernel_spectrum(kernel, geometry, dtype), geometry, dtype)


def filter_stack(
    call: Call,
    geometry: Geometry,
    frames: Data,
    kernel: Data,
    output: Output,
    check_finite: bool,
    mass: float | None = None,
) -> Any:
    """With a `mass`, which is a template's sum of magnitudes, `kernel` is that template's spectrum."""
    function, names = (combined, ("a", "b")) if mass is None else (filtered, ("frames", "the template"))
    single, dtype = frames.ndim == len(geometry.shape), output.layout.dtype
    geometry = in_tiles(geometry, dtype, call.backend.traits)
    frames, checks, snapshot = frames[None] if single else frames, Checks(call), None
    if len(frames) > 1 and output.request is None:
        # An early batch's results must not replace a later batch's frames, nor any frames if one is bad.
        read, written = (x if isinstance(x, Span) else span_of(x) for x in (frames, output.target))
        if read.overlaps(written) and not isinstance(frames, Span):
            if check_finite:
                refuse_non_finite(names[0], frames, SKIP_THE_CHECK)
            frames = frames.copy()
        elif read.overlaps(written) and not read.coincides(written):
            snapshot = Layout.of(frames.shape, frames.dtype)
    programs: dict[int, Program] = {}

    def requests(count: int) -> list[Any]:
        def in_blocks(stack: Any) -> bool:
            return is_block(stack) and (count == len(frames) or is_block(stack[count:]))

        given = None if in_blocks(frames) and not snapshot else Layout.of((count, *geometry.shape), dtype)
        whole = output.buffer if output.request is None else Span(0, output.layout)
        made = None if in_blocks(whole) else Layout.of((count, *geometry.out_shape), dtype)
        for size in {count, len(frames) % count or count}:
            operands = Layout.of((size, *geometry.shape), (given or frames).dtype), staged(kernel, dtype)
            programs[size] = Program(call, function, *operands, geometry=geometry, dtype=dtype)
        scratch = shared_scratch(programs[count], programs[len(frames) % count or count])
        return [output.request, snapshot, checks.layout, scratch, operands[1], given, made]

    # A power of two leaves few sizes to compile. A short stack is halved, as a frame may need two buffers.
    size = math.prod(geometry.out_shape if geometry.tile else geometry.lengths) * dtype.itemsize
    needs_no_room = geometry.tile and is_block(frames) and output.request is not None
    most = 1 << max(BATCH_BYTES * (16 if needs_no_room else 1) // size, 1).bit_length() - 1
    count, (_, copy, slots, scratch, weights, given, made) = call.scratch_batches(
        min(most, len(frames) if needs_no_room else (len(frames) + 1) // 2), requests
    )
    target = output.target[None] if single else output.target
    if copy is not None:
        call.load(copy, frames)
        frames = copy
    call.load(weights, kernel)
    checks.use(slots)
    if check_finite and isinstance(frames, Span):
        checks.watch(names[0], frames)
    if check_finite and mass is not None:
        checks.masses[names[1]] = mass
    elif check_finite:
        checks.watch(names[1], weights, kernel)
    for first in range(0, len(frames), count):
        some, place = frames[first : first + count], target[first : first + count]
        batch: Any = some if given is None else given[: len(some)]
        result: Any = place if made is None else made[: len(some)]
        call.load(batch, some)
        if check_finite and not isinstance(frames, Span):
            checks.watch(names[0], batch, frames)  # the device counts faster than the host
        if output.request is None:  # else nothing is lost by queuing the work before waiting for the count
            checks.require_finite(SKIP_THE_CHECK)
        elif check_finite and batch.nbytes > BATCH_BYTES:  # the call ends while the device filters
            checks.fence()
        programs[len(some)].run(scratch, batch, weights, result)
        call.store(place, result)
        checks.require_finite(SKIP_THE_CHECK)
        checks.require_in_range(result, math.prod(geometry.lengths), *names)
    return output.finish()
