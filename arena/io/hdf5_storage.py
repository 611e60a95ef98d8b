"""Checks that an HDF5 dataset's pixels can be had. HDF5 itself reads missing ones as zeros."""

import os
from typing import Any

from arena.io.errors import InputError, truncated
from arena.io.optional import require

_DEEPEST_NESTING = 8


def check_storage(path: str, dataset: Any, depth: int = 0) -> set[str]:
    """Raise if `dataset` cannot be read in full. Returns the real paths of the files that hold it."""
    files = {os.path.realpath(dataset.file.filename)}
    if dataset.is_virtual:
        if depth == _DEEPEST_NESTING:
            raise InputError(f"{path}: the virtual dataset {dataset.name} is its own source")
        for source in dataset.virtual_sources():
            files |= _check_source(path, dataset, source, depth)
    elif dataset.external:
        files |= _check_raw_files(path, dataset)
    elif depth == 0 and dataset.id.get_storage_size() == 0:
        raise InputError(f"{path}: no frame of {dataset.name} was ever written")
    _load_filters(path, dataset)
    return files


def _check_raw_files(path: str, dataset: Any) -> set[str]:
    prefix = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    files, done = set(), 0
    for name, offset, size in dataset.external:
        raw, wanted = os.path.join(prefix, name), min(size, dataset.nbytes - done)
        found = max(0, os.path.getsize(raw) - offset) if os.path.isfile(raw) else 0
        if found < wanted:
            frame = (done + found) * len(dataset) // dataset.nbytes if dataset.ndim > 2 else 0
            raise truncated(path, frame, f"its pixels lie in {raw}, which is missing or too short")
        files.add(os.path.realpath(raw))
        done += wanted
    return files


def _load_filters(path: str, dataset: Any) -> None:
    h5py = require("h5py", f"reading {path}")
    properties = dataset.id.get_create_plist()
    for number in range(properties.get_nfilters()):
        code = properties.get_filter(number)[0]
        if not h5py.h5z.filter_avail(code):
            require("hdf5plugin", f"reading {path}, which is compressed with HDF5 filter {code},")


def _check_source(path: str, dataset: Any, source: Any, depth: int) -> set[str]:
    h5py = require("h5py", f"reading {path}")
    if "%b" in source.file_name + source.dset_name:
        return set()  # A pattern: the dataset is as long as the sources that exist.
    name, inner = source.file_name.replace("%%", "%"), source.dset_name.replace("%%", "%")

    def missing(fault: str) -> InputError:
        first = _bounds(source.vspace, 0) or (0,)
        return InputError(
            f"{path}: frame {first[0]} of the virtual dataset {dataset.name} comes from {inner} in {name}, "
            f"which is {fault}"
        )

    found = _locate(name, dataset.file.filename)
    if found is None:
        raise missing("missing")
    try:
        with h5py.File(found, "r") as file:
            stored = file[inner]
            last = _bounds(source.src_space, 1) or ()
            short = any(index >= size for index, size in zip(last, stored.shape, strict=False))
            if short or not stored.size:
                raise missing("too short")
            return check_storage(path, stored, depth + 1)
    except (OSError, KeyError) as error:
        raise missing(f"missing or unreadable ({error})") from error


def _bounds(space: Any, end: int) -> tuple[int, ...] | None:
    """The first (0) or last (1) corner of a selection, if it is bounded."""
    try:
        corner = tuple(space.get_select_bounds()[end])
    except (RuntimeError, TypeError, ValueError):
        return None
    return corner if all(index < 2**63 for index in corner) else None


def _locate(name: str, parent: str) -> str | None:
    """Search for a source file in the places where HDF5 does."""
    if name == ".":
        return parent
    folder = os.path.dirname(parent)
    relative = os.path.basename(name) if os.path.isabs(name) else name
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder).split(os.pathsep)
    folders = [*filter(None, prefixes), folder, "", os.path.dirname(os.path.realpath(parent))]
    places = [name] * os.path.isabs(name) + [os.path.join(place, relative) for place in folders]
    return next(filter(os.path.isfile, places), None)
