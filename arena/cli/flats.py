"""`--flat` and `--dark`: finding their frames, and averaging them."""

import itertools
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.cli.images import Choice, Misfit, axes_to_offer, check_size, open_fitting
from arena.cli.table import counted
from arena.io.chunks import runs
from arena.io.errors import InputError, numbered
from arena.io.lazy_arrays import Pixels
from arena.io.nxtomo import DARK, FLAT, PROJECTION, said_of
from arena.io.planes import mean_from
from arena.io.stack import Stack
from arena.layout import working_dtype
from arena.registration.bad_pixels import gap_value, has_value

# Where NXtomo and Data Exchange keep these, beside the projections.
_KEYS = {"flat": FLAT, "dark": DARK}
_DATASETS = {"flat": "/exchange/data_white", "dark": "/exchange/data_dark"}


class Correction(NamedTuple):
    """For one channel."""

    flat: Pixels | None = None
    dark: Pixels | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {name: image for name, image in self._asdict().items() if image is not None}

    def applied(self, frames: Pixels) -> Pixels:
        """The corrected frames on the host, with NaN where they have no value."""
        if not self.options:
            return frames
        dtype, dark = working_dtype(frames.dtype), 0 if self.dark is None else self.dark
        gain = 1 if self.flat is None else np.where(self.flat > dark, self.flat - dark, np.nan)
        values = np.where(has_value(frames, gap_value(frames.dtype), True), frames, dtype.type(np.nan))
        return np.asarray((values - np.asarray(dark, dtype)) / np.asarray(gain, dtype))


class Flats:
    """Opens a job's flat and dark for each channel. A file with one channel serves them all."""

    def __init__(self, job: Job, stack: Stack, resources: ExitStack, console: Console) -> None:
        self._job, self._stack, self._resources, self._console = job, stack, resources, console
        self._means: dict[Stack, Pixels] = {}
        self.opened: list[Stack] = []
        paths = {name: path for name, path in (("flat", job.flat), ("dark", job.dark)) if path}
        self._files = {name: self._for_each_channel(name, path) for name, path in paths.items()}

    def _for_each_channel(self, name: str, path: str) -> dict[int | None, Stack]:
        """None is for what is measured."""
        job, channels = self._job, self._stack._planes[1]
        files: dict[int | None, Stack] = {
            None: self._open(name, path, 0 if job.table and channels > 1 else job.channel)
        }
        if job.all_planes and files[None]._planes[1] > 1:
            return files | {channel: self._open(name, path, channel) for channel in range(channels)}
        return files

    def _open(self, name: str, path: str, channel: int | None) -> Stack:
        def check(image: Stack) -> None:
            check_size(path, image, self._stack.shape[-2:])
            if image._image_key is not None and _KEYS[name] not in image._image_key:
                raise Misfit(f"the image_key of {path} marks no frame as {name}")
            if channel is not None and (found := image._planes[1]) not in (1, self._stack._planes[1]):
                raise Misfit(f"{path} has {found} channels, but the frames have {self._stack._planes[1]}")
            if (depths := image._planes[0]) > 1:  # They would count as channels.
                raise Misfit(f"{path} has {depths} depths beside its frames; give one plane for all depths")

        datasets = (_DATASETS[name], self._job.dataset, None)
        choices: list[Choice] = [
            *itertools.product(datasets, (channel, channel and 0), axes_to_offer(self._job), [None])
        ]
        self.opened.append(self._resources.enter_context(open_fitting(f"--{name}", path, choices, check)))
        return self.opened[-1]

    def correction(self, channel: int | None = None) -> Correction:
        """For a channel of all planes, or else for what is measured."""
        means = {
            name: self._mean(name, files.get(channel, files[None])) for name, files in self._files.items()
        }
        if "flat" in means and not (means["flat"] > means.get("dark", 0)).any():
            cause = (
                "no brighter than --dark anywhere; are they swapped?"
                if "dark" in means
                else "nowhere above 0"
            )
            raise InputError(f"--flat {self._job.flat} is {cause}")
        return Correction(**means)

    def _mean(self, name: str, stack: Stack) -> Pixels:
        """Of the pixels that have a value."""
        if stack in self._means:
            return self._means[stack]
        keys = stack._image_key
        wanted = np.ones(len(stack), bool) if keys is None else keys == _KEYS[name]
        total, counts = np.zeros(stack.shape[1:]), np.zeros(stack.shape[1:], np.int64)
        numbers = np.flatnonzero(wanted)
        with self._console.progress(f"averaging the {name}", len(numbers)) as advance:
            for run in runs(range(len(numbers)), stack._chunk_length):
                frames = stack[numbers[run]]
                good = has_value(frames, gap_value(frames.dtype), True)
                total += frames.sum(axis=0, dtype=float, where=good)
                counts += good.sum(axis=0)
                advance(len(frames))
        source = f"{stack._dataset} in " * bool(stack._dataset) + getattr(self._job, name)
        if keys is None and (stack._paths, stack._dataset) == (self._stack._paths, self._stack._dataset):
            self._console.warn(f"--{name} is the mean of the frames themselves: {source} marks no {name}s")
        elif len(stack) > 1:
            which = counted(len(stack), "frame") if keys is None else numbered(wanted)
            self._console.note(f"--{name} is the mean of {which} of {source}")
        self._means[stack] = mean_from(total, counts)
        return self._means[stack]


def left_out(job: Job, stack: Stack, console: Console) -> Pixels:
    """Which frames are an NXtomo file's darks and flats, and not to be measured. Says what it found."""
    keys = stack._image_key
    if keys is not None and (job.flat or job.dark) and PROJECTION in keys:
        console.note(f"{said_of(keys)}; those are not measured or moved, and their rows are invalid")
        return np.asarray(keys != PROJECTION)
    if keys is not None:
        console.note(f"{said_of(keys)}; they count as frames{flags_for(job, keys)}")
    return np.zeros(len(stack), bool)


def flags_for(job: Job, keys: Pixels) -> str:
    """How to go on, for a stack with these keys."""
    source = job.inputs[0] if len(job.inputs) == 1 else "FILE"
    flags = " ".join(f"--{name} {source}" for name, key in _KEYS.items() if key in keys)
    return f"; to correct the projections by them, try {flags}" if flags and PROJECTION in keys else ""
