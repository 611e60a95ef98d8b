"""HDF5 files, NeXus, Velox and MATLAB's among them: finding the stack among the datasets."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from arena.io.axes import settle_axes, settle_labelled
from arena.io.choosing import choose, is_image, likely_stacks
from arena.io.errors import InputError, dimensions
from arena.io.hdf5_chunks import StoredDataset
from arena.io.hdf5_detectors import Detectors
from arena.io.hdf5_nodes import (
    axis_labels,
    default_group,
    follow,
    image_key,
    is_signal,
    is_velox_image,
    velox_detector,
    words,
)
from arena.io.hdf5_storage import check_storage
from arena.io.lazy_arrays import LazyArray, PagedArray, Reversed
from arena.io.metadata import Metadata, from_attributes, long_labels
from arena.io.numbering import crossed_series, family, natural_order
from arena.io.optional import require
from arena.io.request import Request
from arena.io.series import Contents, Series

# Eiger detectors split one stack over links with these names.
_CONTINUED = re.compile(r"data_\d{6}")

# A dataset's path and its shape, which is None behind a link that leads nowhere.
Member = tuple[str, tuple[int, ...] | None]


def read_hdf5(request: Request) -> Contents:
    h5py = require("h5py", f"reading {request.path}")
    file = request.resources.enter_context(_open(request.path, h5py))
    name, members = _find(request, file, h5py)
    if crossed := crossed_series([member for member, _ in members]):
        request.remarks.doubts.append(
            f"joined the {len(members)} datasets {name} of {request.path}, though more than one number "
            f"counts in their names, as in {crossed[0][1]} and {crossed[1][1]}"
        )
    request = replace(request, alone=request.alone and len(members) == 1)
    detectors = Detectors(request, file)
    linked: set[str] = set()
    series: list[Series] = []
    for member, shape in members:
        if shape is None:
            link = file.get(member, getlink=True)
            target = f"{link.path} in {link.filename}" if isinstance(link, h5py.ExternalLink) else link.path
            raise InputError(
                f"{request.path}: {member} is a link to {target}, which is missing or unreadable"
            )
        dataset = file[member]
        series.append(detectors.flagging(member, dataset, _series(request, file, member, dataset)))
        linked |= check_storage(request.path, dataset)
    return Contents(series, name, frozenset(linked))


def _open(path: str, h5py: Any) -> Any:
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if not isinstance(error, BlockingIOError) and "already open for write" not in str(error):
            raise
        raise InputError(
            f"{path} is open for writing in another program; wait for it, or if it crashed, run h5clear -s"
        ) from error


def _series(request: Request, file: Any, member: str, dataset: Any) -> Series:
    shape = dataset.shape or ()
    if len(shape) > 2:
        array: LazyArray = StoredDataset(dataset)
    else:
        # An open dataset keeps a chunk cache, which is too much when there is one for every frame.
        array = PagedArray((), shape, dataset.dtype, lambda _: np.asarray(file[member][()]))
    named = replace(request, path=f"{request.path}:{member}")
    if words(dataset, "MATLAB_class"):
        return Series(request.path, Reversed(array), settle_axes(named, shape[::-1], column_major=True))
    labels = axis_labels(file, member, dataset)

    def metadata() -> Metadata:
        return from_attributes(file[member].attrs, long_labels(labels, shape))

    series = Series(request.path, array, settle_labelled(named, shape, labels), metadata=metadata)
    if len(shape) > 2 and (keys := image_key(file, member, series.count)) is not None:
        return replace(series, image_key=keys)
    return series


def _find(request: Request, file: Any, h5py: Any) -> tuple[str, list[Member]]:
    """The stack that `request.dataset` names, or the only likely one in the group that it names."""
    top = "/" + (request.dataset or "").strip("/")
    node = follow(file, top)
    if isinstance(node, h5py.Dataset):
        return top, [(top, node.shape or ())]
    if isinstance(node, h5py.Group):
        request = replace(request, dataset=None)
    else:
        node, top = file, "/"
    members = list(_walk(node, top, h5py, set()))
    stacks = _velox_images(file, members) or _join_numbered(members)
    name = choose(request, stacks, _likely(file, top, stacks), _describe)
    return name, stacks[name]


def _walk(group: Any, path: str, h5py: Any, parents: set[Any]) -> Iterator[Member]:
    """Everything that may hold images. Unlike h5py's `visit`, this follows links into other files."""
    parents = parents | {group.id}
    for name in natural_order(name for name in group if isinstance(name, str)):
        node, member = follow(group, name), posixpath.join(path, name)
        if node is None:
            yield member, None
        elif member == "/#refs#" or words(node, "MATLAB_class") == ["char"]:
            continue  # The insides of MATLAB's cells and objects, and its text.
        elif isinstance(node, h5py.Group) and node.id not in parents:
            yield from _walk(node, member, h5py, parents)
        elif isinstance(node, h5py.Dataset) and node.ndim >= 2 and node.dtype.kind in "biufc":
            yield member, node.shape


def _join_numbered(members: list[Member]) -> dict[str, list[Member]]:
    """Numbered images make one stack, named like /scan/frame_# or, with a group for each, /frame_#/data."""
    siblings: dict[str, list[Member]] = {}
    for path, shape in members:
        folder, name = posixpath.split(path)
        is_part = is_image(shape) or shape is None or _CONTINUED.fullmatch(name)
        key = posixpath.join(folder, family(name)) if is_part else path
        siblings.setdefault(key, []).append((path, shape))
    stacks: dict[str, list[Member]] = {}
    for key, parts in siblings.items():
        alone = len(parts) == 1 and is_image(parts[0][1])
        stacks.setdefault(family(key) if alone else key, []).extend(parts)
    return {name if len(parts) > 1 else parts[0][0]: parts for name, parts in stacks.items()}


def _velox_images(file: Any, members: list[Member]) -> dict[str, list[Member]]:
    """Velox names its groups at random, so each image goes by its detector, if that is its own."""
    images = [(path, shape) for path, shape in members if is_velox_image(file, path)]
    names = [velox_detector(file, path) for path, _ in images]
    return {
        name if name and names.count(name) == 1 else image[0]: [image]
        for name, image in zip(names, images, strict=True)
    }


def _likely(file: Any, top: str, stacks: dict[str, list[Member]]) -> list[str]:
    if all(is_velox_image(file, members[0][0]) for members in stacks.values()):
        return list(stacks)
    shapes = {
        name: members[0][1] and (min(len(members), 2), *members[0][1]) for name, members in stacks.items()
    }
    signals = [name for name, members in stacks.items() if is_signal(file, members[0][0])]
    default = default_group(file, top)
    shown = [
        name
        for name in signals
        if any(default in (path, posixpath.dirname(path)) for path, _ in stacks[name])
    ]
    names = likely_stacks(shapes, shown, signals)
    # NeXus files link one dataset from several places.
    identities = {getattr(follow(file, name), "id", name): name for name in reversed(names)}
    return list(identities.values())


def _describe(members: list[Member]) -> str:
    shape = members[0][1]
    size = "a broken link" if shape is None else dimensions(shape)
    return size if len(members) == 1 else f"{len(members)} of {size}"
