"""Errors that name the file and the frame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

_LISTED = 12


class InputError(ValueError):
    """A fault in the user's files, already worded for the user."""


class Damaged(InputError):
    """A file that is not what its format promises."""


def truncated(path: str, frame: int, detail: str) -> InputError:
    return Damaged(f"{path} is truncated at frame {frame}: {detail}")


def listing(items: Sequence[str]) -> str:
    """The first few items, on one line."""
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more


def numbered(chosen: NDArray[np.bool_]) -> str:
    """Such as "frames 2, 7-9"."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    runs = [f"{start}-{stop - 1}" if stop - start > 1 else str(start) for start, stop in edges]
    return f"frame{'s' * int(np.count_nonzero(chosen) > 1)} {listing(runs)}"


def dimensions(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


@contextmanager
def reading(path: str, frame: int) -> Iterator[None]:
    """Reword what a format library raises: on a damaged file, that can be any exception."""
    try:
        yield
    except (InputError, ImportError, PermissionError):
        raise
    except Exception as error:
        cause = str(error) or type(error).__name__
        if isinstance(error, NotImplementedError) or "not supported" in cause:
            raise InputError(f"{path} is stored in a way that is not read: {cause}") from error
        raise Damaged(f"{path} is truncated or corrupt at frame {frame}: {cause}") from error
