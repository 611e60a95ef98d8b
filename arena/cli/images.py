"""The images that a job may name beside its frames: the reference and the mask."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.io.errors import InputError, dimensions
from arena.io.planes import Depth
from arena.io.stack import Stack
from arena.layout import Shape

# Detector software often writes masks the other way round, which leaves few pixels.
_SUSPICIOUS_SHARE = 0.15

# A dataset, a channel, axes and a depth.
Choice = tuple[str | None, int | None, str | None, Depth]


class Misfit(InputError):
    """The file was understood, so this is the fault to name, whatever other ways of reading it give."""


def reference_index(job: Job, stack: Stack, first: int) -> int | None:
    """The number of the frame that `--reference` names, if it names one."""
    if job.reference == "first":
        return first
    if not re.fullmatch(r"[+-]?[0-9]+", job.reference):
        return None
    index = int(job.reference)
    if not -len(stack) <= index < len(stack):
        raise InputError(f"--reference {index} is not a frame: they are numbered 0 to {len(stack) - 1}")
    return index % len(stack)


def axes_to_offer(job: Job) -> list[str | None]:
    axes = (job.axes or "").upper()
    return [axes or None, axes.replace("T", "") or None, re.sub("[TZC]", "", axes) or None, None]


def open_fitting(flag: str, path: str, choices: Sequence[Choice], check: Callable[[Stack], None]) -> Stack:
    """The file, read in the first of these ways that passes `check`. It may share the stack's, or not."""
    fault: InputError | None = None
    for choice in dict.fromkeys(choices):
        try:
            image = Stack([path], *choice)
            # The stack's dataset was only offered, so a file without any has nothing to answer for.
            if image._has_datasets or choice[0] is None:
                check(image)
                image[0]  # Whether it needs a channel shows only in its pixels.
                return image
        except FileNotFoundError:
            words = "; it takes first, mean, a frame's number or a file" * (flag == "--reference")
            raise InputError(f"{flag}: there is no file {path}{words}") from None
        except InputError as error:
            fault = fault if isinstance(fault, Misfit) and not isinstance(error, Misfit) else error
    if "choose with --dataset" in str(fault):
        raise InputError(
            f"{flag}: {path} holds several images; save the one that you mean in a file of its own"
        )
    raise InputError(f"{flag}: {fault}")


def check_size(path: str, image: Stack, shape: Shape) -> None:
    if image.shape[1:] != shape:
        raise Misfit(f"{path} is {dimensions(image.shape[1:])}, but the frames are {dimensions(shape)}")


def open_image(flag: str, path: str, job: Job, stack: Stack) -> Stack:
    """A file of one frame, as large as the stack's. One plane may mask every depth of a volume."""
    chosen = (job.dataset, None), (job.channel, None)
    choices: list[Choice] = []
    if job.depth is not None:
        choices += itertools.product(*chosen, [*axes_to_offer(job), "ZYX"], [job.depth])
    if job.depth != "volume" or flag == "--mask":
        choices += itertools.product(*chosen, axes_to_offer(job), [None])
    return open_fitting(flag, path, choices, partial(_check_image, path, stack))


def _check_image(path: str, stack: Stack, image: Stack) -> None:
    if len(image) != 1:
        raise InputError(f"{path} holds {len(image)} frames, but one image is needed")
    check_size(path, image, stack.shape[1 - image.ndim :])


def good_pixels(image: Stack, shape: Shape, console: Console) -> NDArray[np.bool_]:
    """True where a mask's file is neither 0 nor NaN."""
    path, values = image._paths[0], image[0]
    good: NDArray[np.bool_] = values != 0
    # In an integer file, NaN stands for the type's maximum, which in a mask means good.
    if image._stored_dtype.kind == "f":
        good &= ~np.isnan(values)
    if not good.any():
        raise InputError(f"--mask: {path} leaves no pixel to use; it must be 0 only where pixels are bad")
    if (share := good.mean()) < _SUSPICIOUS_SHARE:
        console.warn(f"--mask keeps only {share:.1%} of the pixels; it must be 0 where they are bad")
    return np.broadcast_to(good, shape)
