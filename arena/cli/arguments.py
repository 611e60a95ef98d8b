"""The command line."""

import argparse
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NoReturn

from arena import __version__
from arena.memory.sizes import parse_size

_REGISTER = """\
Measure how far each frame has drifted from a reference. The table (frame,dy,dx,sigma,score,valid) gives
the shift in pixels that puts each frame on the reference."""
_EXAMPLE = "example: arena register scan.h5 -o shifts.csv --aligned aligned.tif --plot drift.png"


@dataclass(frozen=True)
class Job:
    """The arguments of `arena register`."""

    inputs: list[str]
    dataset: str | None
    channel: int | None
    axes: str | None
    reference: str
    method: str
    max_shift: float | tuple[float, float] | None
    mask: str | None
    despike: bool
    output: str | None
    aligned: str | None
    plot: str | None
    backend: str
    memory: str | None
    scheduler: str | None


def parse(argv: Sequence[str] | None) -> Job | None:
    """The job that `argv` describes, or None for `arena info`."""
    parser = _build_parser()
    # argparse takes only the first run of inputs, and leaves over those that follow a flag.
    arguments, rest = parser.parse_known_args(argv)
    registering = arguments.command == "register"
    if unknown := [word for word in rest if word.startswith("-") or not word or not registering]:
        parser.error(f"unrecognized arguments: {shlex.join(unknown)}")
    if not registering:
        return None
    arguments.inputs += rest
    return Job(**{field.name: getattr(arguments, field.name) for field in fields(Job)})


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, like every other refusal, in place of the usage text."""
        raise ValueError(f"{message} (see {self.prog} --help)")


def _name(text: str) -> str:
    """An unset shell variable must not pass for a flag that was left out."""
    if not text:
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def _max_shift(text: str) -> float | tuple[float, float]:
    try:
        limits = [float(part) for part in text.split(",")]
    except ValueError:
        limits = []
    if len(limits) not in (1, 2) or not all(0 <= limit < math.inf for limit in limits):
        raise argparse.ArgumentTypeError(
            f"cannot use {text!r}: give pixels, 0 or more, as one number or as ROWS,COLUMNS"
        )
    return limits[0] if len(limits) == 1 else (limits[0], limits[1])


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
    commands = parser.add_subparsers(dest="command", metavar="{register,info}", required=True)
    register = commands.add_parser(
        "register", help="measure the drift of a stack, and align it", description=_REGISTER, epilog=_EXAMPLE
    )
    for add_flags in (_add_input, _add_measuring, _add_output, _add_running):
        add_flags(register)
    commands.add_parser("info", help="show the back end, the device and what the GPU still needs")
    return parser


def _add_input(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    add("inputs", metavar="INPUT", nargs="+", type=_name, help="files, folders or quoted patterns, in order")
    add("--dataset", metavar="PATH", help="which stack, in a file that holds several")
    add("--channel", metavar="N", type=int, help="which channel or colour, from 0")
    add("--axes", metavar="YXT", help="the input's axes in order, from T, Z, C, Y and X")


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
    add("--max-shift", metavar="N", type=_max_shift, help="the largest shift in pixels, or ROWS,COLUMNS")
    add("--mask", metavar="FILE", type=_name, help="an image that is 0 where pixels are bad")
    add("--despike", action="store_true", help="ignore hot pixels and cosmic rays")


def _add_output(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="FILE", type=_name, help="the table, as CSV (default: standard output)")
    add("--aligned", metavar="FILE", type=_name, help="the aligned stack: .tif, .h5 or .npy")
    add("--plot", metavar="FILE", type=_name, help="the drift and the mean images: .png, .pdf or .svg")


def _add_running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--backend", choices=("auto", "cuda", "host"), default="auto", help="default: the GPU if it works")
    add("--memory", metavar="SIZE", type=_size, help="the arena's size, as 2GiB or 50%% (default: as needed)")
    add("--scheduler", metavar="ADDRESS", type=_name, help="measure on the workers of this Dask scheduler")
