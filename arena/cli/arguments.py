"""The command line."""

import argparse
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from arena import __version__
from arena.memory.sizes import parse_size

_REGISTER = """\
Measure how far each frame has drifted from a reference. The table (frame,dy,dx,sigma,score,valid) gives
the shift in pixels that puts each frame on the reference."""
_EXAMPLE = "example: arena register scan.h5 -o shifts.csv --aligned aligned.tif --plot drift.png"
_APPLY = """\
Move every channel and depth of a stack by a table that `arena register` wrote, also one that was saved again
from a spreadsheet."""
_APPLY_EXAMPLE = "example: arena apply shifts.csv labels.tif --aligned still.tif --interpolation nearest"
_DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "float16", "float32", "float64")
_SMALLEST_WINDOW = 16


@dataclass(frozen=True)
class Job:
    """The arguments of `arena register`, or of `arena apply`, which has a `table`."""

    inputs: list[str]
    dataset: str | None
    axes: str | None
    flat: str | None
    dark: str | None
    aligned: str | None
    interpolation: str | None
    dtype: str | None
    backend: str
    memory: str | None
    table: str | None = None
    channel: int | None = None
    depth: str | int | None = None
    reference: str = "first"
    method: str = "precise"
    max_shift: float | tuple[float, ...] | None = None
    mask: str | None = None
    despike: bool = False
    track: int | None = None
    motion: str = "shift"
    field: int | tuple[int, ...] | None = None
    output: str | None = None
    all_planes: bool = False
    plot: str | None = None
    scheduler: str | None = None


def parse(argv: Sequence[str] | None) -> Job | None:
    """The job that `argv` describes, or None for `arena info`."""
    parser = _build_parser()
    # argparse takes only the first run of inputs, and leaves over those that follow a flag.
    arguments, rest = parser.parse_known_args(argv)
    given = vars(arguments)
    working = given.pop("command") != "info"
    if unknown := [word for word in rest if word.startswith("-") or not word or not working]:
        parser.error(f"unrecognized arguments: {shlex.join(unknown)}")
    if not working:
        return None
    arguments.inputs += rest
    return Job(**given)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, like every other refusal, in place of the usage text."""
        raise ValueError(f"{message} (see {self.prog} --help)")


def _name(text: str) -> str:
    """An unset shell variable must not pass for a flag that was left out."""
    if not text:
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def _max_shift(text: str) -> float | tuple[float, ...]:
    try:
        limits = [float(part) for part in text.split(",")]
    except ValueError:
        limits = []
    if len(limits) not in (1, 2, 3) or not all(0 <= limit < math.inf for limit in limits):
        raise argparse.ArgumentTypeError(
            f"cannot use {text!r}: give pixels, 0 or more, as one number or as ROWS,COLUMNS"
        )
    return limits[0] if len(limits) == 1 else tuple(limits)


def _depth(text: str) -> str | int:
    if text not in ("mean", "max", "volume") and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"cannot use {text!r}: give mean, max, volume or a number from 0")
    return int(text) if text.isdecimal() else text


def _track(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"cannot use {text!r}: give a number of frames, 1 or more")
    return int(text)


def _window(text: str) -> int | tuple[int, ...]:
    sides = tuple(int(part) if part.strip().isdecimal() else 0 for part in text.split(","))
    if len(sides) > 2 or min(sides) < _SMALLEST_WINDOW:
        raise argparse.ArgumentTypeError(
            f"cannot use {text!r}: give pixels, {_SMALLEST_WINDOW} or more, as one number or as ROWS,COLUMNS"
        )
    return sides[0] if len(sides) == 1 else sides


def _size(text: str) -> str:
    """Only the wording is checked here: a percentage means nothing until the back end is known."""
    try:
        parse_size(text, "the size", lambda: 1)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return text


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="arena", description="Image registration, on the GPU if there is one.")
    parser.add_argument("--version", action="version", version=f"pycuda-arena {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="{register,apply,info}", required=True)
    register = commands.add_parser(
        "register", help="measure the drift of a stack, and align it", description=_REGISTER, epilog=_EXAMPLE
    )
    _add_input(register, choosing=True)
    _add_measuring(register)
    _add_output(register, measuring=True)
    _add_running(register, measuring=True)
    _keep_abbreviations(register)
    apply = commands.add_parser(
        "apply", help="move another stack by a table of shifts", description=_APPLY, epilog=_APPLY_EXAMPLE
    )
    apply.add_argument("table", metavar="TABLE", type=_name, help="the table that arena register wrote")
    apply.set_defaults(all_planes=True)
    _add_input(apply, choosing=False)
    _add_output(apply, measuring=False)
    _add_running(apply, measuring=False)
    commands.add_parser("info", help="show the back end, the device and what the GPU still needs")
    return parser


def _keep_abbreviations(parser: argparse.ArgumentParser) -> None:
    """Scripts may use these, which newer flags would make ambiguous."""
    parser.add_argument("--da", dest="dataset", help=argparse.SUPPRESS)
    parser.add_argument("--de", dest="despike", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--a", "--al", dest="aligned", type=_name, help=argparse.SUPPRESS)


def _add_input(parser: argparse.ArgumentParser, *, choosing: bool) -> None:
    add = parser.add_argument_group("input").add_argument
    add("inputs", metavar="INPUT", nargs="+", type=_name, help="files, folders or quoted patterns, in order")
    add("--dataset", metavar="PATH", help="which stack, in a file that holds several")
    if choosing:
        add("--channel", metavar="N", type=int, help="which channel or colour to measure, from 0")
        add("--depth", metavar="mean|max|volume|N", type=_depth, help="what to measure in a stack with depth")
    add("--axes", metavar="YXT", help="the input's axes in order, from T, Z, C, Y and X")
    add(
        "--flat",
        metavar="FILE",
        type=_name,
        help="a flat field to divide by: an image, or a stack to average",
    )
    add(
        "--dark", metavar="FILE", type=_name, help="a dark frame to subtract: an image, or a stack to average"
    )


def _add_measuring(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("measuring").add_argument
    add(
        "--reference",
        metavar="first|mean|INDEX|FILE",
        type=_name,
        default="first",
        help="the first frame (default), a sharp mean of all, a frame's number, or an image",
    )
    add("--method", choices=("precise", "fast", "phase"), default="precise", help="default: precise")
    add("--max-shift", metavar="N", type=_max_shift, help="the largest shift in pixels, or one for each axis")
    add("--mask", metavar="FILE", type=_name, help="an image that is 0 where pixels are bad")
    add("--despike", action="store_true", help="ignore hot pixels and cosmic rays")
    add("--track", metavar="N", type=_track, help="for a scene that changes: compare with the last N frames")
    add(
        "--motion", choices=("shift", "rigid", "similarity"), default="shift", help="also rotation, and scale"
    )
    add(
        "--field",
        metavar="WINDOW",
        type=_window,
        help="a shift for each window of this size, or ROWS,COLUMNS",
    )


def _add_output(parser: argparse.ArgumentParser, *, measuring: bool) -> None:
    add = parser.add_argument_group("output").add_argument
    if measuring:
        add("-o", "--output", metavar="FILE", type=_name, help="the table, as CSV (default: standard output)")
        add(
            "--plot",
            metavar="FILE",
            type=_name,
            help="the drift and the mean images: .png, .pdf, .svg or .jpg",
        )
    add(
        "--aligned",
        metavar="FILE",
        type=_name,
        required=not measuring,
        help="the aligned stack: .tif, .ome.tif, .h5 or .npy",
    )
    if measuring:
        add("--all-planes", action="store_true", help="write every channel and depth, with the metadata")
    add(
        "--interpolation",
        choices=("fourier", "cubic", "linear", "nearest"),
        help="nearest keeps labels (default: fourier for shifts, and else cubic)",
    )
    add("--dtype", metavar="NAME", choices=_DTYPES, help="such as float32 (default: the input's)")


def _add_running(parser: argparse.ArgumentParser, *, measuring: bool) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--backend", choices=("auto", "cuda", "host"), default="auto", help="default: the GPU if it works")
    add("--memory", metavar="SIZE", type=_size, help="the arena's size, as 2GiB or 50%% (default: as needed)")
    if measuring:
        add("--scheduler", metavar="ADDRESS", type=_name, help="run on the workers of this Dask scheduler")
