"""OME-TIFF sets, in which one file's description spans the others."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from arena.io.lazy_arrays import PagedArray
from arena.io.request import Request


def page_files(tiff: Any, stored: Any) -> list[str | None]:
    """The real path of each page's file, or None for a missing one. Empty if the series lies in `tiff`."""
    if not stored.is_multifile and stored.keyframe.parent is tiff:
        return []
    return [None if page is None else os.path.realpath(page.parent.filehandle.path) for page in stored]


def is_part_given(request: Request, files: set[str]) -> bool:
    """Whether the user picked some of a set's files. One file alone stands for its whole set."""
    others = files - {os.path.realpath(request.path)}
    return bool(others & request.inputs) and not others <= request.inputs


def given_part(request: Request, array: PagedArray, axes: str, files: list[str | None]) -> PagedArray:
    """The smallest block of `array` that holds the given files' pages."""
    numbers = np.arange(len(files)).reshape(array.leading)
    places = np.nonzero(np.array([file in request.inputs for file in files]).reshape(array.leading))
    for at, indices in enumerate(places):
        # --channel counts the channels of the whole set.
        if request.channel is None or axes[at] in ("TZ" if request.deep else "T"):
            numbers = numbers.take(np.unique(indices), at)
    kept = numbers.ravel().tolist()
    return replace(array, leading=numbers.shape, read_page=lambda index: array.read_page(kept[index]))
