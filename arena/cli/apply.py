"""`arena apply`: moves every plane of a stack by a table."""

import time
from contextlib import ExitStack, closing, suppress

from arena.cli.aligned import AlignedStack, Aligning
from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.cli.flats import Flats
from arena.cli.memory import make_arena
from arena.cli.outputs import check_formats, input_name
from arena.cli.overwriting import check_targets
from arena.cli.saved_table import SavedTable
from arena.cli.source import Source
from arena.cli.table import counted
from arena.io.atomic import Output
from arena.io.errors import InputError, dimensions
from arena.io.stack import Stack


def apply_table(job: Job, console: Console) -> None:
    assert job.table is not None
    assert job.aligned is not None
    started = time.monotonic()
    check_formats(job, console)
    with ExitStack() as resources:
        table = SavedTable(job.table, resources)
        if (table.is_field or table.turns) and job.interpolation == "fourier":
            raise InputError(
                f"fourier interpolation only shifts; for {job.table}, use cubic, linear or nearest"
            )
        stack = resources.enter_context(_open_for(table, job))
        table.check_frames(len(stack), input_name(job))
        shape = stack.shape[1:2] * table.is_volume + stack.shape[3:]
        pool = resources.enter_context(make_arena(job, shape, stack.dtype))
        flats = Flats(job, stack, resources, console)
        check_targets(job, [stack, *flats.opened])
        output = resources.enter_context(Output(job.aligned))
        source = resources.enter_context(closing(Source(stack, pool)))
        aligning = resources.enter_context(closing(Aligning(job, source)))
        aligning.write_to(AlignedStack(job, stack, flats, output, console), output.file, console.warn)
        _remark(table, stack, console)
        console.show_notes(only_to_a_terminal=True)
        with console.progress("aligning", len(stack)) as advance:
            for run in source.feed.runs():
                aligning.add(run, table.motion(run, shape))
                advance(run.stop - run.start)
        aligning.finish()
        output.finish()
        output.publish()
        place = f"the {pool.backend} back end"
    console.show_notes()
    planes = [size for size in stack._planes if size > 1]
    frames = f"{counted(len(stack), 'frame')} of {dimensions([*planes, *stack.shape[3:]])}"
    console.say(f"moved {frames} in {time.monotonic() - started:.1f} s on {place}")


def _open_for(table: SavedTable, job: Job) -> Stack:
    """Depth counts the frames of a stack that has no time. The table's length tells whether this is one."""

    def opened(deep: bool) -> Stack:
        return Stack(job.inputs, job.dataset, None, job.axes, "volume" if deep else None, all_planes=True)

    stack = opened(table.is_volume)
    if table.is_volume and stack._planes[0] == 1:
        raise InputError(
            f"{table.path} has shifts in depth, but {input_name(job)} has no depth beside its frames; "
            "name its axes with --axes, or remove the column dz"
        )
    if len(stack) != table.count and not table.is_volume:
        with suppress(InputError):
            if len(other := opened(True)) == table.count:
                stack.close()
                return other
    return stack


def _remark(table: SavedTable, stack: Stack, console: Console) -> None:
    for note in stack._remarks.doubts + stack._remarks.notes:
        console.note(note)
    if table.invalid and not table.is_field:
        console.note(
            f"moved every frame by its row, also the {table.invalid} that {table.path} marks invalid"
        )
    if table.largest_shift >= max(stack.shape[1], *stack.shape[3:]):
        console.warn(
            f"{table.path} has a shift of {table.largest_shift:g} px, which leaves nothing of a frame"
        )
