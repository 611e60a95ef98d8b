"""From the names that a user gives to the files that hold frames."""

import errno
import fnmatch
import glob
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from arena.io.errors import InputError, listing
from arena.io.formats import FORMAT_NAMES, split_suffix
from arena.io.numbering import NUMBER, crossed_series, family, natural_order
from arena.io.request import Remarks
from arena.io.zarr_stores import is_store

_CHANNEL = re.compile(r"(?<![a-z])(?:c|ch|chan|channel|w)[_ -]?([0-9]+)", re.IGNORECASE)


def expand(source: str, remarks: Remarks) -> list[str]:
    """The files of a folder or a pattern, in natural order, or the one file or Zarr store of that name."""
    source = _from_home(source)
    if os.path.isdir(source) and not is_store(source):
        images = _images_in(source)
        names = _frames_among(source, images)
        if left_out := sorted(set(images) - set(names)):
            remarks.notes.append(f"left out of {source}, being named unlike the frames: {listing(left_out)}")
        _doubt_joining(source, source, names, remarks)
        return [os.path.join(source, name) for name in names]
    if os.path.lexists(source):
        return [source]
    if glob.escape(source) == source:
        raise FileNotFoundError(errno.ENOENT, "No such file or folder", source)
    matches = glob.glob(_escape_folders(source), recursive=True)
    files = list(filter(os.path.isfile, matches))
    images = _without_companions(filter(is_image_name, files))
    # A pattern may well select files without a known suffix, but then it selects nothing else.
    paths = natural_order(images or filter(is_store, matches)) or natural_order(files)
    if not paths:
        raise FileNotFoundError(errno.ENOENT, "No such file: none has or matches this name", source)
    _doubt_joining(source, "", paths, remarks)
    return paths


def _doubt_joining(source: str, folder: str, names: list[str], remarks: Remarks) -> None:
    """Positions, depths or channels may be numbered as the frames are."""
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(family(split_suffix(name)[0].casefold()), []).append(name)
    series = [members for members in families.values() if len(members) > 1]
    if len(series) == 1:
        series = crossed_series(series[0])
    if series:
        patterns = listing([_pattern(folder, members, names) for members in series])
        remarks.doubts.append(
            f"joined the {len(names)} files of {source} as one movie, though their names make several "
            f"series; to read one, give a pattern such as: {patterns}"
        )


def _without_companions(names: Iterable[str]) -> list[str]:
    """Leave out the formats that often lie beside frames, unless there is nothing else."""
    kinds = {name: split_suffix(name)[1] for name in names}
    return [name for name, kind in kinds.items() if kind and not kind.companion] or list(kinds)


def would_be_read(source: str, path: str) -> bool:
    """Whether a new file at `path` would join the frames of a folder or pattern, or make them ambiguous."""
    folder, name = os.path.split(os.path.realpath(path))
    if not is_image_name(name):
        return False
    source = _from_home(source)
    if not os.path.lexists(source):
        parent, pattern = os.path.split(_escape_folders(source + f"{os.sep}*" * source.endswith("**")))
        if not fnmatch.fnmatch(name, pattern):
            return False
        return folder in map(os.path.realpath, glob.glob(os.path.join(".", parent, ""), recursive=True))
    if os.path.realpath(source) != folder:
        return False
    images = _images_in(source)
    try:
        return _frames_among(source, {*images, name}) != _frames_among(source, images)
    except InputError:
        return True


def is_image_name(path: str) -> bool:
    name = os.path.basename(path)
    return not name.startswith(".") and split_suffix(name)[1] is not None


def _from_home(source: str) -> str:
    return source if os.path.lexists(source) else os.path.expanduser(source)


def _escape_folders(pattern: str) -> str:
    """Take the part of a pattern that exists literally, so that a folder may be named `run [2]`."""
    folder = os.path.dirname(pattern)
    # On Windows a missing drive or share is its own parent.
    while folder != os.path.dirname(folder) and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.escape(folder) + pattern[len(folder) :]


def _images_in(folder: str) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries if is_image_name(entry.name) and not entry.is_dir()]


def _frames_among(folder: str, images: Iterable[str]) -> list[str]:
    """The one numbered series among a folder's images, or all of them if there is none."""
    names = natural_order(_without_companions(images))
    if not names:
        raise InputError(f"{folder} holds no images ({FORMAT_NAMES}); sub-folders are not searched")
    parts = {name: split_suffix(name) for name in names}
    stems = Counter(stem for stem, _ in parts.values())
    # The same frames in two formats are two series. Different frames in two formats are one.
    twice = max(stems.values()) > 1
    families: dict[object, list[str]] = {}
    for name, (stem, kind) in parts.items():
        families.setdefault((family(stem.casefold()), twice and kind), []).append(name)
    groups = [group for members in families.values() for group in _by_channel(members)]
    series = [members for members in groups if len(members) > 1]
    if len(series) == 1 and 2 * len(series[0]) >= len(names):
        return series[0]
    if not series and not twice:
        return names
    choices = listing([_pattern(folder, members, names) for members in groups])
    raise InputError(f"{folder} holds several series of images; give one of these in its place: {choices}")


def _by_channel(names: list[str]) -> list[list[str]]:
    """Part t0_c0, t0_c1, t1_c0, t1_c1 by channel. Where only that number varies, it counts the frames."""
    channels: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        channels.setdefault(tuple(_CHANNEL.findall(name)), []).append(name)
    return list(channels.values()) if len(channels) < len(names) else [names]


def _pattern(folder: str, members: Sequence[str], names: Sequence[str]) -> str:
    """A pattern that selects `members` from `names`: tomo_*.tif would also take tomo_dark_1.tif."""
    if len(members) == 1:
        return f"{shlex.quote(os.path.join(folder, members[0]))} (1)"
    stem, _ = split_suffix(members[0])
    columns = list(zip(*(NUMBER.split(split_suffix(name)[0]) for name in members), strict=False))
    for wildcard in ("*", "[-0-9]*", "*[0-9]", "[-0-9]*[0-9]"):
        parts = [glob.escape(column[0]) if len(set(column)) == 1 else wildcard for column in columns]
        pattern = "".join(parts) + members[0][len(stem) :]
        if fnmatch.filter(names, pattern) == members:
            break
    return f"{shlex.quote(os.path.join(folder, pattern))} ({len(members)})"
