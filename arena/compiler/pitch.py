"""Rows of spectra that start on whole sectors of memory.

A kernel that transforms columns moves a few elements of each row at once. The rows of a half spectrum have
an odd length, so most of those moves would straddle two sectors.
"""

from collections.abc import Mapping

from arena.graph.schedule import Kernel, Schedule, Storage

ALIGNMENT = 64  # bytes
SHORTEST_ROW = 512  # bytes, so that little memory is lost


def pitch_of(row: int, itemsize: int) -> int:
    return row + -row % (ALIGNMENT // itemsize) if row * itemsize >= SHORTEST_ROW else row


def pad_rows(schedule: Schedule, replacing: Mapping[Storage, Storage]) -> None:
    """Give a `pitch` to each temporary that only kernels see, if its rows are like those of such a kernel."""
    steps = [*schedule.setup, *schedule.steps]
    rows = {step.row for step in steps if isinstance(step, Kernel) and step.row}
    dense = {*schedule.inputs, *schedule.results}
    for step in steps:
        if isinstance(step, Kernel):
            loads = ((load, load.attributes[0]) for _, load in step.loads)
            dense.update(each for load, each in loads if load.inputs or load.dtype != each.layout.dtype)
        else:
            dense.update(step.reads, step.writes)
    for pair in replacing.items():
        if not dense.isdisjoint(pair) or pair[0].layout.shape != pair[1].layout.shape:
            dense.update(pair)
    for storage in {each for step in steps for each in step.writes} - dense:
        shape, dtype = storage.layout.shape, storage.layout.dtype
        if dtype.kind == "c" and shape and shape[-1] in rows:
            storage.gap = pitch_of(shape[-1], dtype.itemsize) - shape[-1]
