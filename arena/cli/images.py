"""The two single images that a job may name: the reference and the mask."""

import itertools
import re

import numpy as np
from numpy.typing import NDArray

from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.io.errors import InputError, dimensions
from arena.io.stack import Stack

# Detector software often writes masks the other way round, which leaves few pixels.
_SUSPICIOUS_SHARE = 0.15


def reference_index(job: Job, stack: Stack) -> int | None:
    """The number of the frame that `--reference` names, if it names one."""
    if job.reference == "first":
        return 0
    if not re.fullmatch(r"[+-]?[0-9]+", job.reference):
        return None
    index = int(job.reference)
    if not -len(stack) <= index < len(stack):
        raise InputError(f"--reference {index} is not a frame: they are numbered 0 to {len(stack) - 1}")
    return index


def open_image(flag: str, path: str, job: Job, stack: Stack) -> Stack:
    """A file of one frame, as large as the stack's. It may share the stack's choices, or not."""
    axes = (job.axes, job.axes and job.axes.upper().replace("T", ""), None)
    for choices in dict.fromkeys(itertools.product((job.dataset, None), (job.channel, None), axes)):
        try:
            image = Stack([path], *choices)
            _check_image(path, image, stack)
        except FileNotFoundError:
            words = "; it takes first, mean, a frame's number or a file" * (flag == "--reference")
            raise InputError(f"{flag}: there is no file {path}{words}") from None
        except InputError as error:
            fault = str(error)
        else:
            # The stack's dataset was only offered, so a file without any has nothing to answer for.
            if image._has_datasets or choices[0] is None:
                return image
    if "choose with --dataset" in fault:
        fault = f"{path} holds several images; save the one that you mean in a file of its own"
    raise InputError(f"{flag}: {fault}")


def _check_image(path: str, image: Stack, stack: Stack) -> None:
    if len(image) != 1:
        raise InputError(f"{path} holds {len(image)} frames, but one image is needed")
    if image.shape[1:] != stack.shape[1:]:
        raise InputError(
            f"{path} is {dimensions(image.shape[1:])}, but the frames are {dimensions(stack.shape[1:])}"
        )
    image[0]  # Whether it needs a channel shows only in its pixels.


def good_pixels(image: Stack, console: Console) -> NDArray[np.bool_]:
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
    return good
