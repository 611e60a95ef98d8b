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
from arena.io.numbering import NUMBER, family, natural_order

_CHANNEL = re.compile(r"(?<![a-z])(?:c|ch|chan|channel|w)[_ -]?([0-9]+)", re.IGNORECASE)


def expand(source: str, notes: list[str]) -> list[str]:
    """The files of a folder or a pattern, in natural order, or the one file of that name."""
    source = _from_home(source)
    if os.path.isdir(source):
        images = _images_in(source)
        names = _frames_among(source, images)
        if left_out := sorted(set(images) - set(names)):
            notes.append(f"left out of {source}, being named unlike the frames: {listing(left_out)}")
        return [os.path.join(source, name) for name in names]
    if os.path.lexists(source):
        return [source]
    if glob.escape(source) == source:
        raise FileNotFoundError(errno.ENOENT, "No such file or folder", source)
    matches = [path for path in glob.glob(_escape_folders(source), recursive=True) if os.path.isfile(path)]
    # A pattern may well select files without a known suffix, but then it selects nothing else.
    paths = [path for path in matches if is_image_name(path)] or matches
    if not paths:
        raise FileNotFoundError(errno.ENOENT, "No file has or matches this name", source)
    return natural_order(paths)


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
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.escape(folder) + pattern[len(folder) :]


def _images_in(folder: str) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries if is_image_name(entry.name) and not entry.is_dir()]


def _frames_among(folder: str, images: Iterable[str]) -> list[str]:
    """The one numbered series among a folder's images, or all of them if there is none."""
    names = natural_order(images)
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
