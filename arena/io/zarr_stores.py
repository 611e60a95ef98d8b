"""Zarr stores, and the OME-Zarr images in them.

zarr hands each read to one event loop and waits on a future, and an interrupt there can stop that loop for
the whole process. So every call is shielded.
"""

import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arena.io.axes import labels_from, settle_labelled
from arena.io.choosing import choose, likely_stacks
from arena.io.errors import dimensions
from arena.io.lazy_arrays import Pixels, Region
from arena.io.metadata import Metadata, long_labels, names_from, steps_from
from arena.io.numbering import natural_order
from arena.io.optional import require
from arena.io.request import Request
from arena.io.series import Contents, Series
from arena.io.threads import shielded

_MARKERS = ("zarr.json", ".zarray", ".zgroup")


def is_store(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in _MARKERS)


@dataclass(frozen=True)
class _Array:
    stored: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    def __getitem__(self, region: Region, /) -> Pixels:
        return np.asarray(shielded(lambda: self.stored[region]))


class _Found(NamedTuple):
    array: _Array
    labels: str
    # Whether it is one of a pyramid's reduced copies.
    reduced: bool = False
    metadata: Callable[[], Metadata] = Metadata


def read_zarr(request: Request) -> Contents:
    zarr = require("zarr", f"reading {request.path}")
    found = shielded(lambda: _arrays_in(zarr, Path(request.path)))
    top = "/" + (request.dataset or "").strip("/")
    within = {name: entry for name, entry in found.items() if f"{name}/".startswith(top.rstrip("/") + "/")}
    shapes = {name: entry.array.shape for name, entry in within.items() if top == name or not entry.reduced}
    asked = replace(request, dataset=None) if shapes else request
    name = choose(asked, found, likely_stacks(shapes), lambda entry: dimensions(entry.array.shape))
    array, labels, _, metadata = found[name]
    series = Series(request.path, array, settle_labelled(request, array.shape, labels), metadata=metadata)
    return Contents([series], None if name == "/" else name)


def _arrays_in(zarr: Any, store: Path) -> dict[str, _Found]:
    """`store` is a Path, because zarr would take some names for URLs."""
    node = zarr.open(store, mode="r")
    # One level of a pyramid has its axes named by the group around it.
    if hasattr(node, "shape") and is_store(str(store.parent)):
        group = zarr.open(store.parent, mode="r")
        if _pyramids(group) and (level := dict(_walk(group, "")).get(store.name)):
            return {"/": level}
    return dict(_walk(node, "/"))


def _ome(group: Any) -> Any:
    attributes = dict(group.attrs)
    return attributes.get("ome", attributes)


def _pyramids(group: Any) -> list[Any]:
    return list(_ome(group).get("multiscales", ()))


def _metadata(ome: Any, pyramid: Any, dataset: Any, labels: str, shape: tuple[int, ...]) -> Metadata:
    """A level's scale is multiplied by the pyramid's. One without a unit is only a level's factor."""
    changes = [*dataset.get("coordinateTransformations", ()), *pyramid.get("coordinateTransformations", ())]
    scales = [change["scale"] for change in changes if "scale" in change]
    sizes = zip(labels, np.prod(scales, axis=0) if scales else (), pyramid.get("axes", ()), strict=False)
    given = {label: (size, axis["unit"]) for label, size, axis in sizes if label in "TZYX" and "unit" in axis}
    names = [channel.get("label") for channel in ome.get("omero", {}).get("channels", ())]
    return Metadata(long_labels(labels, shape), steps_from(given), names_from(names))


def _walk(node: Any, path: str) -> Iterator[tuple[str, _Found]]:
    if hasattr(node, "shape"):
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS", ())
        if node.ndim >= 2 and np.dtype(node.dtype).kind in "biufc":
            yield path, _Found(_array(node), labels_from(names))
    elif pyramids := _pyramids(node):
        # An image's other members, such as its labels, are not frames.
        for pyramid in pyramids:
            labels = labels_from(map(_axis_name, pyramid.get("axes", "tczyx")))
            for level, dataset in enumerate(pyramid["datasets"]):
                array = _array(node[dataset["path"]])
                metadata = partial(_metadata, _ome(node), pyramid, dataset, labels, array.shape)
                yield posixpath.join(path, dataset["path"]), _Found(array, labels, level > 0, metadata)
    else:
        members = dict(node.members())
        for name in natural_order(members):
            yield from _walk(members[name], posixpath.join(path, name))


def _array(node: Any) -> _Array:
    return _Array(node, node.shape, np.dtype(node.dtype), node.chunks)


def _axis_name(axis: str | dict[str, str]) -> str:
    """OME-Zarr lists only names up to version 0.3. Since then an axis has a type, and may have any name."""
    if isinstance(axis, str):
        return axis
    return axis["type"] if axis.get("type") in ("time", "channel") else axis["name"]
