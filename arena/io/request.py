"""What a reader is asked for."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple


class Choices(NamedTuple):
    """What holds for every file of a stack. Pickles hold these by position, so add new ones last."""

    dataset: str | None
    channel: int | None
    # Whether the stack has just one file.
    alone: bool
    axes: str | None = None
    # The real paths of all the files that were given.
    inputs: frozenset[str] = frozenset()
    # Whether depth is an axis of its own, which counts neither frames nor channels.
    deep: bool = False
    # How many samples each pixel of an 8-bit picture has at least: grey, grey and alpha, RGB, or RGBA.
    samples: int = 1


@dataclass
class Remarks:
    """The command says both kinds. Python warns of the doubts: guesses that may well be wrong."""

    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    """One file to open, with its stack's `Choices`. Readers put whatever must be closed in `resources`."""

    path: str
    dataset: str | None
    channel: int | None
    alone: bool
    axes: str | None
    inputs: frozenset[str]
    deep: bool
    samples: int
    resources: ExitStack = field(default_factory=ExitStack)
    remarks: Remarks = field(default_factory=Remarks)
