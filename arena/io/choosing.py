"""Which stack, in a file that holds several."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from arena.io.axes import NARROWEST_PICTURE
from arena.io.errors import InputError, listing
from arena.io.request import Request

CALIBRATION = re.compile(r"dark|flat|white|bright_?field|mask|background|gain", re.IGNORECASE)

Choice = TypeVar("Choice")


def choose(
    request: Request, stacks: Mapping[str, Choice], likely: Sequence[str], describe: Callable[[Choice], str]
) -> str:
    """The name of the stack that was asked for, or else of the only likely one."""
    if not stacks:
        raise InputError(f"{request.path} holds no images")
    if request.dataset is not None and request.dataset in stacks:
        return request.dataset
    if request.dataset is None and len(likely) == 1:
        return likely[0]
    problem = "holds several stacks" if request.dataset is None else f"has no stack {request.dataset}"
    names = sorted(stacks, key=lambda name: name not in likely)
    choices = listing([f"{name} ({describe(stacks[name])})" for name in names])
    raise InputError(f"{request.path} {problem}; choose with --dataset from: {choices}")


def is_image(shape: Sequence[int] | None) -> bool:
    return shape is not None and math.prod(shape[:-2]) == 1


def likely_stacks(shapes: Mapping[str, Sequence[int] | None], *named: Collection[str]) -> list[str]:
    """Narrow the names down by each sign in turn, skipping a sign that none of them shows.

    A shape is None where it is unknown. `named` are those that the file itself puts forward, surest first.
    """

    def is_picture(name: str) -> bool:
        """Not a table of positions or angles."""
        shape = shapes[name]
        return shape is None or sorted(shape)[-2] >= NARROWEST_PICTURE

    def is_stack(name: str) -> bool:
        return not is_image(shapes[name])

    names = list(filter(is_picture, shapes)) or list(shapes)
    for favoured in named:
        # What a file shows first may be the sum of the frames that it also holds.
        names = [name for name in list(filter(is_stack, names)) or names if name in favoured] or names
    measured = [name for name in names if not CALIBRATION.search(name)]
    if any(map(is_stack, measured)):
        return list(filter(is_stack, measured))
    # A lone image is no better a guess than a stack named dark_field or flat_corrected.
    return names if any(map(is_stack, names)) else measured or names
