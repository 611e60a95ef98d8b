"""TIFF files: plain pages, or series that ImageJ, OME or tifffile metadata describe."""

import math
import re
import struct
from array import array as compact_list
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from arena.io.axes import MOST_COLOURS, channels_as_frames, lone_channel_axis, settle_axes
from arena.io.choosing import choose
from arena.io.colour import are_equal
from arena.io.detectors import flagged_pixels
from arena.io.errors import InputError, dimensions, truncated
from arena.io.lazy_arrays import LazyArray, PagedArray, Pixels, RawArray
from arena.io.metadata import from_tiff
from arena.io.ome import given_part, is_part_given, page_files
from arena.io.optional import require
from arena.io.request import Remarks, Request
from arena.io.series import Contents, Series
from arena.io.tiff_pages import Directories, read_pages

_DESCRIBED = ("imagej", "ome", "lsm", "stk", "micromanager", "fluoview", "scanimage")
_RGB, _PALETTE = 2, 3
# The bits of NewSubfileType that mark a reduced copy and a transparency mask.
_AUXILIARY = 0b101


def read_tiff(request: Request) -> Contents:
    if not request.axes:
        return _read_as_labelled(request)
    # The user's axes are those of the chosen stack, and need not fit a thumbnail.
    contents = _read_as_labelled(replace(request, axes=None, remarks=Remarks()))
    request = replace(request, alone=request.alone and len(contents.series) == 1)
    series = [replace(part, axes=settle_axes(request, part.array.shape)) for part in contents.series]
    return replace(contents, series=series)


def _read_as_labelled(request: Request) -> Contents:
    tifffile = require("tifffile", f"reading {request.path}")
    tiff = request.resources.enter_context(tifffile.TiffFile(request.path))
    if not tiff.pages:
        raise truncated(request.path, 0, "it has no pages")
    first = tiff.pages.first
    shape = _declared_shape(tiff)
    stale = _is_stale(tiff, shape)
    _check_complete(request.path, tiff, None if stale else shape)
    # Asking tifffile for the series of a file written frame by frame would keep an object for every page.
    described = shape or first.axes == "SYX" or any(getattr(tiff, f"is_{kind}") for kind in _DESCRIBED)
    described = described or _follows_a_thumbnail(tiff)
    if described and (stale or _leaves_out_pages(tiff)):
        if request.alone or len(tiff.pages) > 1:
            request.remarks.doubts.append(
                f"the description in {request.path} does not match its pages, so each is read as a frame"
            )
    elif described and sum(series.size for series in tiff.series) > first.size * (len(tiff.pages) > 1):
        linked: set[str] = set()
        groups = _group_series(request, tiff, linked)
        return _choose_group(request, groups, frozenset(linked))
    return _choose_group(request, _group_pages(request, tiff), frozenset())


def _declared_shape(tiff: Any) -> tuple[int, int] | None:
    """The number of pages that the first page promises, if over one, and how many make a frame."""
    first = tiff.pages.first
    if first.shaped_description:
        return _shaped_pages(first)
    if (metadata := tiff.imagej_metadata) and metadata.get("images", 1) > 1:
        pages = metadata["images"] // first.shaped[0]
        return pages, max(1, pages // (metadata.get("frames") or metadata.get("slices") or pages))
    return None


def _shaped_pages(page: Any) -> tuple[int, int] | None:
    """The same, from tifffile's description of an array that starts at `page`."""
    if not (match := re.search(r'shape"?[:=] ?[\[(]([\d, ]+)', page.shaped_description or "")):
        return None
    shape = [int(size) for size in re.findall(r"\d+", match[1])]
    pages = math.prod(shape) // max(page.size, 1)
    return (pages, max(1, pages // shape[0])) if pages > 1 else None


def _follows_a_thumbnail(tiff: Any) -> bool:
    """Whether the first page is an image of its own, and the second describes an array."""
    if len(tiff.pages) < 2 or not tiff.is_shaped:
        return False
    second = tiff.pages.get(1, aspage=True)
    return second.shape != tiff.pages.first.shape and _shaped_pages(second) is not None


def _is_stale(tiff: Any, declared: tuple[int, int] | None) -> bool:
    """Whether a whole file promises more pages than it has: tools that split or crop copy the description."""
    first, found = tiff.pages.first, len(tiff.pages)
    if declared is None or found >= declared[0] or tiff.is_ome or _breaks_off(tiff):
        return False
    if found > 1 or not first.is_final:
        return True
    # The other frames could follow this one's pixels, unless the file ends there or its directory does.
    end = first.dataoffsets[0] + first.nbytes
    return bool(end == tiff.filehandle.size or end <= first.offset < end + first.nbytes)


def _leaves_out_pages(tiff: Any) -> bool:
    """Whether files were joined, and the first one's description stands for all."""
    if not tiff.is_imagej and not tiff.is_ome:
        return False
    covered = sum(series.size // series.keyframe.size for series in tiff.series)
    last = tiff.pages.get(len(tiff.pages) - 1, aspage=True)
    return bool(1 < covered < len(tiff.pages) and last.shape == tiff.pages.first.shape)


def _breaks_off(tiff: Any) -> bool:
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return bool(tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize))


def _check_complete(path: str, tiff: Any, declared: tuple[int, int] | None) -> None:
    """tifffile returns the pages before a break as if they were all."""
    if tiff.is_scanimage or tiff.is_lsm:
        return  # Their page offsets overflow in large files, which tifffile repairs.
    file, first, found = tiff.filehandle, tiff.pages.first, len(tiff.pages)
    promised, per_frame = declared or (1, 1)
    broken = _breaks_off(tiff)
    if found == 1 and first.is_final and promised > 1:
        # The pixels of all pages follow the first. ImageJ files over 4 GB list no other page.
        found = min(promised, max(0, file.size - first.dataoffsets[0]) // first.nbytes)
    elif broken and not _is_whole(tiff, found - 1):
        found -= 1
    if found < promised and (broken or not tiff.is_ome):
        raise truncated(path, found // per_frame, f"only {found} of its {promised} pages are whole")
    if declared is None and _was_never_closed(tiff):
        raise truncated(path, 1, "it was never closed, so it lists only the first of its frames")
    if broken:
        raise truncated(path, found // per_frame, "its list of pages breaks off")


def _was_never_closed(tiff: Any) -> bool:
    """tifffile lists the frames that it writes end to end only on closing."""
    first = tiff.pages.first
    if len(tiff.pages) > 1 or first.subifds or not first.is_final or not (first.is_shaped or first.is_imagej):
        return False
    last_tag = max(tag.valueoffset for tag in first.tags)
    return bool(last_tag < first.dataoffsets[0] <= tiff.filehandle.size - 2 * first.nbytes)


def _is_whole(tiff: Any, number: int) -> bool:
    try:
        page = tiff.pages[number]
    except (ValueError, struct.error):
        return False
    ends = [offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False)]
    return bool(ends and max(ends) <= tiff.filehandle.size)


def _choose_group(request: Request, groups: Sequence[list[Series]], linked: frozenset[str]) -> Contents:
    def count(group: list[Series]) -> int:
        return sum(series.count for series in group)

    def is_preview(group: list[Series]) -> bool:
        return count(group) == 1 and 4 * math.prod(group[0].frame_shape) <= largest

    largest = max((math.prod(group[0].frame_shape) for group in groups), default=0)
    stacks = {str(number): group for number, group in enumerate(groups)}
    likely = [name for name, group in stacks.items() if not is_preview(group)]
    name = choose(request, stacks, likely, lambda group: dimensions((count(group), *group[0].frame_shape)))
    return Contents(stacks[name], name if len(stacks) > 1 else request.dataset, linked)


def _group_pages(request: Request, tiff: Any) -> list[list[Series]]:
    """One stack for each shape of page."""
    path, directories = request.path, Directories(tiff)
    auxiliary = _AUXILIARY & ~int(tiff.pages.first.subfiletype)
    numbers: dict[tuple[int, ...], compact_list[int]] = {}
    dtypes: dict[tuple[int, ...], np.dtype[Any]] = {}
    for number in range(len(tiff.pages)):
        page = directories.page(number).keyframe
        if not page.shape or page.dtype is None:
            raise InputError(f"{path} is corrupt at frame {number}: the page describes no readable image")
        if int(page.subfiletype) & auxiliary:
            continue
        numbers.setdefault(page.shape, compact_list("q")).append(number)
        dtypes[page.shape] = np.promote_types(dtypes.get(page.shape, page.dtype), page.dtype)

    def series(shape: tuple[int, ...]) -> Series:
        def page(index: int) -> Any:
            return tiff.pages.get(numbers[shape][index], aspage=True)

        read = partial(read_pages, tiff, lambda index: directories.page(numbers[shape][index]))
        array = PagedArray((len(numbers[shape]),), shape, dtypes[shape], _decoder(path, page), read)
        return _series(path, array, _label(request, array.shape, "I" + page(0).axes), tiff, None, page(0))

    return [[series(shape)] for shape in numbers]


def _group_series(request: Request, tiff: Any, linked: set[str]) -> list[list[Series]]:
    """Join the series that were appended to one another, and keep apart those of different scenes."""
    groups: dict[object, list[Series]] = {}
    spread = [page_files(tiff, stored) for stored in tiff.series]
    linked.update(file for files in spread for file in files if file)
    in_part = is_part_given(request, linked)
    request = replace(request, alone=request.alone and len(tiff.series) == 1)
    for number, (stored, files) in enumerate(zip(tiff.series, spread, strict=True)):
        array = _stored_array(request.path, tiff, stored, bool(files))
        axes = _label(request, array.shape, stored.axes)
        if in_part and files and request.inputs.isdisjoint(files):
            if request.dataset is None:
                continue
        elif in_part and isinstance(array, PagedArray) and len(files) > 1:
            array = given_part(request, array, axes, files)
        axes = _relabel_channels(request, stored, array.shape, axes)
        series = _series(request.path, array, axes, tiff, stored, stored.keyframe)
        scene = stored.name if stored.kind == "shaped" else number if series.count * series.depths > 1 else ""
        groups.setdefault((scene, series.frame_shape), []).append(series)
    return list(groups.values())


def _stored_array(path: str, tiff: Any, stored: Any, elsewhere: bool) -> LazyArray:
    shape, page_shape = tuple(stored.shape), tuple(stored.keyframe.shape)
    if not elsewhere and stored.dataoffset is not None:
        return RawArray(path, stored.dataoffset, shape, stored.dtype.newbyteorder(tiff.byteorder))
    split = next(at for at in range(len(shape)) if math.prod(shape[at:]) == math.prod(page_shape))
    read = None if elsewhere else partial(read_pages, tiff, stored.__getitem__)
    return PagedArray(shape[:split], shape[split:], stored.dtype, _decoder(path, stored.__getitem__), read)


def _decoder(path: str, page_at: Callable[[int], Any]) -> Callable[[int], Pixels]:
    def decode(index: int) -> Pixels:
        page = page_at(index)
        if page is None:
            raise ValueError("its metadata promise a page, perhaps in another file, that is missing")
        if page.dataoffsets and not any(page.dataoffsets):
            # An empty page of a sparse file. tifffile may take the file's header for its pixels.
            return np.full(page.shape, page.keyframe.nodata, page.dtype)
        file = page.parent.filehandle
        was_closed = file.closed
        file.open()
        try:
            return np.asarray(page.asarray())
        except Exception as error:
            if "imagecodecs" in str(error) or isinstance(error, ImportError):
                require("imagecodecs", f"reading the compressed pixels of {path}")
            raise
        finally:
            if was_closed:
                file.close()

    return decode


def _label(request: Request, shape: tuple[int, ...], axes: str) -> str:
    """tifffile calls the last two axes of a bare array Y and X, and the others Q."""
    return settle_axes(request, shape, "" if set(axes) == set("QYX") else axes)


def _relabel_channels(request: Request, stored: Any, shape: tuple[int, ...], axes: str) -> str:
    """Writers tag a bare stack as channels, and one of three or four frames as RGB planes."""
    at = lone_channel_axis(shape, axes)
    if at is None or request.channel is not None:
        return axes
    planes = stored.kind == "shaped" and stored.axes == "SYX"
    if not request.alone and shape[at] <= MOST_COLOURS:
        if not planes:
            return axes
        Series(request.path, PagedArray((), shape, stored.dtype, stored.asarray), axes)  # Checks the size.
        if are_equal(stored.asarray()[:3]):
            return axes
    return channels_as_frames(request, shape, axes, likely=stored.axes == "SYX")


def _series(path: str, array: LazyArray, axes: str, tiff: Any, stored: Any, page: Any) -> Series:
    extra = page.samplesperpixel - (3 if page.photometric == _RGB else 1)
    alpha = extra == 1 and any(page.extrasamples) and "C" in axes
    pilatus = "PILATUS" in f"{page.tags.valueof('Model')} {page.description}"
    find_bad, metadata = flagged_pixels if pilatus else None, partial(from_tiff, tiff, stored, page)
    return Series(path, array, axes, alpha, find_bad, _grey_levels(page), metadata=metadata)


def _grey_levels(page: Any) -> Pixels | None:
    """A grey palette, whose order may be any. A coloured one only styles the values, as in ImageJ."""
    if page.photometric != _PALETTE or page.colormap is None or not are_equal(page.colormap):
        return None
    levels: Pixels = page.colormap[0]
    return (levels >> 8 if page.dtype.itemsize == 1 and levels.max() > 255 else levels).astype(page.dtype)
