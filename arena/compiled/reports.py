"""A schedule in words."""

from __future__ import annotations

import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from arena.backends.protocol import Executable
from arena.graph import operations
from arena.graph.schedule import Kernel, Schedule, Step
from arena.graph.values import Line
from arena.layout import DType
from arena.memory.sizes import format_size
from arena.runtime.call import Call

LARGEST_LISTED = 5


@dataclass(frozen=True)
class Plan:
    """What a compiled function would do with certain arguments. `str()` lists its kernels."""

    peak_bytes: int
    """The room beyond the arguments that is enough for a call or a `repeat`."""
    kernels: int
    """The launches of one round. A call of cuFFT counts as one."""
    source: str = field(repr=False)
    """The generated CUDA C++. It is empty on the host."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def _quoted(line: Line) -> str:
    return f"{line}  {linecache.getline(*line).strip()}".strip()


def _transform(dtype: DType, inverse: bool) -> str:
    return f"{'i' * inverse}{'r' * (dtype.kind == 'f')}fft"


def _title(step: Step) -> str:
    if isinstance(step, Kernel):
        passes = [
            f"{_transform(each.dtype, inverse)} {'columns' if each.inner > 1 else 'rows'} of {each.length}, "
            for each, inverse in (node.attributes for node in step.transforms)
        ]
        kind = f"reduce axes {step.axes} of" if step.folds else "map"
        shape = (step.folded or step.loop).shape
        return f"{''.join(passes)}{kind} {shape}: reads {len(step.reads)}, writes {len(step.writes)}"
    node = step.node
    if node.operation is not operations.FFT:
        return f"{node.operation.name} {step.out.span.layout}"
    return f"{_transform(*node.attributes[1:3])} of {node.attributes[0]}, giving {step.out.span.layout}"


def _listed(steps: Sequence[Step], executable: Executable) -> Iterator[str]:
    for number, step in enumerate(steps, 1):
        launches = executable.launches(step)
        yield f"{number:4}. {_title(step)}" + f", in {launches} launches" * (launches > 1)
        yield from (f"        {_quoted(line)}" for line in step.lines)


def largest_temporaries(schedule: Schedule) -> list[str]:
    own = schedule.places.keys() - {*schedule.inputs, *schedule.results}
    ranked = sorted((each for each in schedule.places if each in own), key=lambda each: -each.nbytes)
    lines = []
    for each in ranked[:LARGEST_LISTED]:
        what = each.layout if each.layout.purpose == "scratch" else "FFT work area"
        lines.append(
            f"{format_size(each.nbytes):>10} {what}" + (f" at {_quoted(each.line)}" if each.line else "")
        )
    return lines


def plan_of(name: str, executable: Executable, schedule: Schedule, peak_bytes: int) -> Plan:
    kernels = sum(map(executable.launches, schedule.steps))
    counted = f"{kernels} kernel{'s' * (kernels != 1)}"
    lines = [f"{name}: {counted} a round, and {format_size(peak_bytes)} beyond the arguments"]
    if schedule.setup:
        lines += ["Once for a repeat:", *_listed(schedule.setup, executable), "Each round:"]
    lines += _listed(schedule.steps, executable)
    if temporaries := largest_temporaries(schedule):
        lines += ["The largest temporaries:", *temporaries]
    steps = [step for step in (*schedule.setup, *schedule.steps) if executable.source(step)]
    source = "\n".join(f"// {_title(step)}\n{executable.source(step)}" for step in steps)
    return Plan(peak_bytes, kernels, source, "\n".join(lines))


def exhaustion(call: Call, schedule: Schedule, needed: int, cause: Exception) -> str:
    stats = call.allocator.pool.stats()
    enough = stats.in_use + stats.exported + needed
    lines = [
        f"{call.label} has not started: it needs {format_size(needed)} ({needed} bytes) beyond its "
        f"arguments. With what is in use now, an arena of {format_size(enough)} ({enough} bytes) would do."
    ]
    if temporaries := largest_temporaries(schedule):
        lines += ["Its largest temporaries:", *temporaries]
    return "\n".join([*lines, str(cause)])
