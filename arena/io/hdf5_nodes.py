"""What an HDF5 file's groups, datasets and attributes say."""

import json
import posixpath
import re
from typing import Any

import numpy as np

from arena.io.axes import labels_from

_VELOX_IMAGE = re.compile(r"/Data/Image/[^/]+/Data")


def follow(group: Any, name: str) -> Any:
    """The group or dataset of that name, or None if there is none or its link leads nowhere."""
    try:
        return group[name]
    except (KeyError, OSError, RuntimeError):
        return None


def words(node: Any, attribute: str) -> list[str]:
    """An attribute as strings. Writers store one as bytes or as text, alone or in an array."""
    try:
        values = np.ravel(node.attrs[attribute]).tolist() if attribute in node.attrs else []
    except (OSError, TypeError):  # Of a type that h5py cannot read.
        return []
    return [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]


def is_signal(file: Any, member: str) -> bool:
    """Whether NeXus marks this as its group's data: on the group, or in the older way on itself."""
    folder, leaf = posixpath.split(member)
    if named := words(file[folder], "signal"):
        return named == [leaf]
    dataset = follow(file, member)
    return dataset is not None and words(dataset, "signal") == ["1"]


def default_group(file: Any, top: str) -> str:
    """Where NeXus's chain of `default` attributes leads from the group `top`."""
    seen = set()
    while (group := file[top]).id not in seen and (names := words(group, "default")):
        seen.add(group.id)
        if not names[0] or follow(group, names[0]) is None:
            break
        top = posixpath.normpath(posixpath.join(top, names[0]))
    return top


def image_key(file: Any, member: str, count: int) -> Any:
    """NXtomo's number for the kind of each frame. It lies beside the frames, or with the entry's detector."""
    detector = f"/{member.split('/')[1]}/instrument/detector"
    for folder in (posixpath.dirname(member), detector):
        keys = follow(file, posixpath.join(folder, "image_key"))
        if getattr(keys, "shape", None) == (count,) and keys.dtype.kind in "iuf":
            return keys[()].astype(np.int8)
    return None


def is_velox_image(file: Any, member: str) -> bool:
    return bool(_VELOX_IMAGE.fullmatch(member)) and "Metadata" in file[posixpath.dirname(member)]


def velox_detector(file: Any, member: str) -> str | None:
    """The name of the detector that took an image. Each frame has a column of JSON, padded with zeros."""
    column = file[posixpath.dirname(member)]["Metadata"][:, 0]
    try:
        return str(json.loads(column.tobytes().rstrip(b"\0"))["BinaryResult"]["Detector"])
    except (KeyError, TypeError, ValueError):
        return None


def axis_labels(file: Any, member: str, dataset: Any) -> str:
    """The most telling of the ways in which the file may name a dataset's axes."""
    if is_velox_image(file, member):
        return "YXT"
    group = file[posixpath.dirname(member)]
    listed = [words(dataset, "DIMENSION_LABELS"), words(dataset, "axes")]
    if "axes" in group.attrs and is_signal(file, member):
        listed.append(words(group, "axes"))
    if "DIMENSION_LIST" in dataset.attrs:
        listed.append([_scale_name(axis) for axis in dataset.dims])
    labels = [labels_from(_split(names[0]) if len(names) == 1 else names) for names in listed]
    fitting = [letters for letters in labels if len(letters) == dataset.ndim]
    return min(fitting, key=lambda letters: letters.count("Q"), default="")


def _split(names: str) -> list[str]:
    """Such as "theta:y:x" or "TYX"."""
    parts = re.split("[:,]", names)
    return list(names) if re.fullmatch("[tzcyx]+", names.lower()) else parts


def _scale_name(axis: Any) -> str:
    try:
        return posixpath.basename(axis[0].name or "")
    except (IndexError, KeyError, OSError, RuntimeError, ValueError):  # It has none, or a dangling one.
        return ""
