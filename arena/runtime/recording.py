"""While a compiled function is traced, work on arrays is recorded instead of done."""

import sys
from contextvars import ContextVar
from types import FrameType
from typing import Any

from arena.graph.values import Line

# The `compiled.recorder.Recorder` of this thread or task.
current: ContextVar[Any] = ContextVar("arena_recorder", default=None)
recorder = current.get

_LIBRARIES = ("arena", "numpy", "array_api_compat", "array_api_extra", "einops", "pycuda", "contextlib")

NO_VALUES = (
    "a compiled function cannot read an array's values, as `if`, float(), NumPy's own code or a shape that "
    "depends on them would. Choose with xp.where(), keep results as arrays, or call repeat() in stretches "
    "and look at the result between them"
)
NO_ADDRESS = (
    "an array in a compiled function has no memory to give to a kernel of your own or another library. "
    "Write that step with arena.numpy and xp.where(), or call it between compiled functions"
)


class NotTraceable(TypeError):
    """Private."""


def user_line() -> Line | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame and Line(frame.f_code.co_filename, frame.f_lineno)


def refusal(reason: str) -> NotTraceable:
    return NotTraceable(f"{user_line()}: {reason}")
