"""From the names that a user gives to the files that hold frames."""

import errno
import fnmatch
import glob
import os
from collections import Counter
from collections.abc import Iterable, Sequence

from arena.io._errors import InputError, listing
from arena.io._formats import FORMAT_NAMES, split_suffix
from arena.io._names import family, natural_key


def expand(source: str, notes: list[str]) -> list[str]:
    """The files of a folder or a pattern, in natural order, or the one file of that name."""
    if not os.path.lexists(source):
        source = os.path.expanduser(source)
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
    return sorted(paths, key=natural_key)


def would_be_read(source: str, path: str) -> bool:
    """Whether a new file at `path` would join the frames of a folder or pattern, or make them ambiguous."""
    folder, name = os.path.split(os.path.realpath(path))
    if not is_image_name(name):
        return False
    if not os.path.isdir(source):
        parent, pattern = os.path.split(source)
        in_place = not os.path.lexists(source) and os.path.realpath(parent) == folder
        return in_place and fnmatch.fnmatch(name, pattern)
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
    names = sorted(images, key=natural_key)
    if not names:
        raise InputError(f"{folder} holds no images ({FORMAT_NAMES}); sub-folders are not searched")
    parts = {name: split_suffix(name) for name in names}
    stems = Counter(stem for stem, _ in parts.values())
    # The same frames in two formats are two series. Different frames in two formats are one.
    twice = max(stems.values()) > 1
    families: dict[object, list[str]] = {}
    for name, (stem, kind) in parts.items():
        families.setdefault((family(stem.casefold()), twice and kind), []).append(name)
    series = [members for members in families.values() if len(members) > 1]
    if len(series) == 1 and 2 * len(series[0]) >= len(names):
        return series[0]
    if not series and not twice:
        return names
    choices = listing([_pattern(folder, members) for members in families.values()])
    raise InputError(f"{folder} holds several series of images; give one of these in its place: {choices}")


def _pattern(folder: str, names: Sequence[str]) -> str:
    stem, _ = split_suffix(names[0])
    name = family(stem).replace("#", "*") + names[0][len(stem) :] if len(names) > 1 else names[0]
    return f"'{os.path.join(folder, name)}' ({len(names)})"
