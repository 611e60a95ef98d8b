"""HDF5 and NeXus files: finding the stack among the datasets."""

import math
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from arena.io.detectors import flagged_pixels
from arena.io.errors import InputError, dimensions
from arena.io.hdf5_storage import check_storage
from arena.io.lazy_arrays import PagedArray
from arena.io.numbering import family, natural_order
from arena.io.optional import require
from arena.io.series import NARROWEST_PICTURE, Contents, Request, Series, choose, guess_axes

_CALIBRATION = re.compile(r"dark|flat|white|bright_?field|mask|background|gain", re.IGNORECASE)
# Eiger detectors split one stack over links with these names.
_CONTINUED = re.compile(r"data_\d{6}")
_PHOTON_COUNTER = re.compile(r"eiger|pilatus|/data_\d{6}$", re.IGNORECASE)
_BAD_PIXEL_MAPS = ("/entry/instrument/detector/pixel_mask", "/entry/instrument/detector/detectorSpecific")

# A dataset's path and its shape, which is None behind a link that leads nowhere.
Member = tuple[str, tuple[int, ...] | None]


def read_hdf5(request: Request) -> Contents:
    h5py = require("h5py", f"reading {request.path}")
    file = request.resources.enter_context(_open(request.path, h5py))
    name, members = _find(request, file, h5py)
    linked: set[str] = set()
    series: list[Series] = []
    for member, shape in members:
        if shape is None:
            link = file.get(member, getlink=True)
            target = f"{link.path} in {link.filename}" if isinstance(link, h5py.ExternalLink) else link.path
            raise InputError(
                f"{request.path}: {member} is a link to {target}, which is missing or unreadable"
            )
        axes = guess_axes(f"{request.path}:{member}", shape)
        find_bad = flagged_pixels if _flags_pixels(file, member) else None
        series.append(Series(request.path, _array(file, member), axes, find_bad=find_bad))
        linked |= check_storage(request.path, file[member])
    chunks, axes = file[members[0][0]].chunks, series[0].axes
    return Contents(series, name, frozenset(linked), chunks[axes.index("T")] if chunks and "T" in axes else 1)


def _open(path: str, h5py: Any) -> Any:
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if not isinstance(error, BlockingIOError) and "already open for write" not in str(error):
            raise
        raise InputError(
            f"{path} is open for writing in another program; wait for it, or if it crashed, run h5clear -s"
        ) from error


def _flags_pixels(file: Any, member: str) -> bool:
    """Whether these are a photon counter's frames, in which gaps and dead pixels hold codes."""
    dataset = file[member]
    # In uint32 the code is already the one that registration knows.
    if dataset.ndim < 3 or dataset.dtype.kind not in "iu" or dataset.dtype == np.uint32:
        return False
    return bool(
        _PHOTON_COUNTER.search(member)
        or "image_nr_low" in dataset.attrs  # An Eiger's data file, without its master.
        or any(_follow(file, name) is not None for name in _BAD_PIXEL_MAPS)
    )


def _array(file: Any, member: str) -> Any:
    dataset = file[member]
    if dataset.ndim > 2:
        return dataset
    # An open dataset keeps a chunk cache, which is too much when there is one for every frame.
    return PagedArray((), dataset.shape, dataset.dtype, lambda _: np.asarray(file[member][()]))


def _find(request: Request, file: Any, h5py: Any) -> tuple[str, list[Member]]:
    """The stack that `request.dataset` names, or the only likely one in the group that it names."""
    top = "/" + (request.dataset or "").strip("/")
    node = _follow(file, top)
    if isinstance(node, h5py.Dataset):
        return top, [(top, node.shape or ())]
    if isinstance(node, h5py.Group):
        request = replace(request, dataset=None)
    else:
        node, top = file, "/"
    stacks = _join_numbered(list(_walk(node, top, h5py, set())))
    name = choose(request, stacks, _likely(file, stacks), _describe)
    return name, stacks[name]


def _follow(group: Any, name: str) -> Any:
    try:
        return group[name]
    except (KeyError, OSError, RuntimeError):
        return None


def _walk(group: Any, path: str, h5py: Any, parents: set[Any]) -> Iterator[Member]:
    """Everything that may hold images. Unlike h5py's `visit`, this follows links into other files."""
    parents = parents | {group.id}
    for name in natural_order(name for name in group if isinstance(name, str)):
        node, member = _follow(group, name), posixpath.join(path, name)
        if node is None:
            yield member, None
        elif isinstance(node, h5py.Group) and node.id not in parents:
            yield from _walk(node, member, h5py, parents)
        elif isinstance(node, h5py.Dataset) and node.ndim >= 2 and node.dtype.kind in "biufc":
            yield member, node.shape


def _join_numbered(members: list[Member]) -> dict[str, list[Member]]:
    """Numbered images make one stack, named like /scan/frame_# or, with a group for each, /frame_#/data."""
    siblings: dict[str, list[Member]] = {}
    for path, shape in members:
        folder, name = posixpath.split(path)
        is_part = _is_image(shape) or shape is None or _CONTINUED.fullmatch(name)
        key = posixpath.join(folder, family(name)) if is_part else path
        siblings.setdefault(key, []).append((path, shape))
    stacks: dict[str, list[Member]] = {}
    for key, parts in siblings.items():
        alone = len(parts) == 1 and _is_image(parts[0][1])
        stacks.setdefault(family(key) if alone else key, []).extend(parts)
    return {name if len(parts) > 1 else parts[0][0]: parts for name, parts in stacks.items()}


def _is_image(shape: tuple[int, ...] | None) -> bool:
    return shape is not None and math.prod(shape[:-2]) == 1


def _likely(file: Any, stacks: dict[str, list[Member]]) -> list[str]:
    """Narrow the names down by each sign in turn, skipping a sign that none of them shows."""

    def is_picture(name: str) -> bool:
        """Not a table of positions or angles."""
        shape = stacks[name][0][1]
        return shape is None or sorted(shape)[-2] >= NARROWEST_PICTURE

    def is_stack(name: str) -> bool:
        return len(stacks[name]) > 1 or not _is_image(stacks[name][0][1])

    def is_signal(name: str) -> bool:
        folder, leaf = posixpath.split(stacks[name][0][0])
        signal = file[folder].attrs.get("signal")
        return leaf == (signal.decode() if isinstance(signal, bytes) else str(signal))

    names = list(filter(is_picture, stacks)) or list(stacks)
    measured = [name for name in names if not _CALIBRATION.search(name)]
    # A lone image is no better a guess than a stack named dark_field or flat_corrected.
    if any(map(is_stack, measured)):
        names = list(filter(is_stack, measured))
    elif not any(map(is_stack, names)):
        names = measured or names
    names = list(filter(is_signal, names)) or names
    # NeXus files link one dataset from several places.
    identities = {getattr(_follow(file, name), "id", name): name for name in reversed(names)}
    return list(identities.values())


def _describe(members: list[Member]) -> str:
    shape = members[0][1]
    size = "a broken link" if shape is None else dimensions(shape)
    return size if len(members) == 1 else f"{len(members)} of {size}"
