"""Which axis is which. The user's word outranks the file's labels, and those outrank a guess.

Labels have a letter for each axis: T, Z, C, Y, X, S for a pixel's colours, and any other where it is unknown.
They are settled into the roles that a `Series` takes: T for the frames, Z for a depth beside them, Y, X,
and C for all others.
"""

import re
from collections.abc import Iterable, Sequence

from arena.io.colour import RGB
from arena.io.errors import InputError, dimensions
from arena.io.request import Request

MOST_COLOURS = 4
NARROWEST_PICTURE = 16

_WORDS = {
    "T": "t time times timepoint timepoints frame frames frame_number image_id",
    "Z": "z depth slice slices plane planes",
    "C": "c ch channel channels color colour rgb",
    "Y": "y row rows height",
    "X": "x col cols column columns width",
}
_LETTERS = {word: letter for letter, words in _WORDS.items() for word in words.split()}
_UNIT = re.compile(r"\s*[(\[].*|[_ ]pixel(s|_offset)?$")
_USUAL_ASPECT = 4


def checked_axes(axes: object) -> str:
    """The user's names for the axes, in capitals."""
    if not isinstance(axes, str):
        raise TypeError(f"axes is a string such as 'YXT', not {axes!r}")
    letters = axes.upper()
    if not set("YX") <= set(letters) <= set(_WORDS) or len(set(letters)) < len(letters):
        raise InputError(
            f"cannot use {axes!r} as axes: give Y and X, and any of T, Z and C, once each, as in YXT"
        )
    return letters


def labels_from(names: Iterable[object]) -> str:
    """Labels for axes that a file names in words, with or without a unit."""
    return "".join(_LETTERS.get(_UNIT.sub("", str(name).strip().lower()), "Q") for name in names)


def settle_axes(
    request: Request, shape: Sequence[int], labels: str = "", *, column_major: bool = False
) -> str:
    """The role of each axis. Programs that are `column_major` put the image's own axes first."""
    if len(shape) < 2:
        raise InputError(
            f"{request.path} holds an array of shape {tuple(shape)}; images need two axes or more"
        )
    if request.axes:
        return _roles(request, shape, _fitted(request, request.axes, shape))
    if len(labels) == len(shape) and (completed := _completed(shape, labels)):
        if completed.index("X") < completed.index("Y"):
            request.remarks.notes.append(f"transposed the frames of {request.path}, which labels x before y")
        return _roles(request, shape, completed)
    guess = _guess(shape[::-1]).translate(str.maketrans("YX", "XY"))[::-1] if column_major else _guess(shape)
    if request.deep:
        guess = _with_depth(request, shape, guess, column_major)
    said = f"{request.path} does not name its axes, so its {dimensions(shape)} values were taken as {guess}"
    if other := _likelier(shape, guess):
        request.remarks.doubts.append(f"{said}; if they are {other}, give --axes {other}")
    elif sum(size > 1 for size in shape) > 3 or (column_major and shape[2:] == (RGB,)):
        request.remarks.notes.append(f"{said}; --axes names them")
    return guess


def lone_channel_axis(shape: Sequence[int], axes: str) -> int | None:
    """The one axis before the image's own, if it is of channels and nothing counts frames."""
    long = [at for at, axis in enumerate(axes[: axes.index("Y")]) if axis == "C" and shape[at] > 1]
    return long[0] if len(long) == 1 and set("TZ").isdisjoint(axes) else None


def channels_as_frames(request: Request, shape: Sequence[int], axes: str, *, likely: bool = False) -> str:
    """Writers label a bare stack as channels, and a lone image is of no use to register."""
    at = lone_channel_axis(shape, axes)
    if at is None or request.axes or request.channel is not None:
        return axes
    remarks = request.remarks.notes if likely or shape[at] > MOST_COLOURS else request.remarks.doubts
    remarks.append(
        f"{request.path} has {shape[at]} channels and one time point, so they were joined as frames; "
        "--channel picks one, and --axes says what they are"
    )
    return f"{axes[:at]}T{axes[at + 1 :]}"


def settle_labelled(request: Request, shape: Sequence[int], labels: str) -> str:
    """`settle_axes` for a container of arrays, whose labels are whatever its writer chose."""
    axes = settle_axes(request, shape, labels)
    return channels_as_frames(request, shape, axes) if request.alone else axes


def _fitted(request: Request, axes: str, shape: Sequence[int]) -> str:
    """The user may leave out axes of length 1, and name the time that runs across files or datasets."""
    if len(axes) == len(shape):
        return axes
    long = [at for at, size in enumerate(shape) if size > 1]
    image = "".join(axis for axis in axes if axis in "YX")
    for letters in (axes, axes if request.alone else axes.replace("T", ""), image):
        if len(letters) == len(long):
            return "".join(letters[long.index(at)] if at in long else "Q" for at in range(len(shape)))
    raise InputError(
        f"--axes {axes} names {len(axes)} axes, but {request.path} has {len(shape)}: {dimensions(shape)}"
    )


def _completed(shape: Sequence[int], labels: str) -> str | None:
    """Labels with the image's axes among them, unless too little is known."""
    # A scan over x and y, with a detector's image at each point, names the wrong pair.
    scanned = labels.endswith("QQ") and min(shape[-2:]) >= NARROWEST_PICTURE
    if labels.count("Y") == labels.count("X") == 1 and not scanned:
        return labels
    unknown = [at for at, label in enumerate(labels) if label not in "TC"]
    if not 2 <= len(unknown) < len(labels):
        return None
    guess = _guess([shape[at] for at in unknown])
    rest = iter(guess[guess.index("Y") :].rjust(len(guess), "Q"))
    return "".join(label if label in "TC" else next(rest) for label in labels)


def _roles(request: Request, shape: Sequence[int], labels: str) -> str:
    """Time counts the frames, or else depth or an unknown axis. With --depth, an unknown axis may be it."""
    long = [at for at, label in enumerate(labels) if label not in "YXCS" and shape[at] > 1]
    timed = [at for at in long if labels[at] == "T"]
    depth = next((at for at in long if labels[at] == "Z"), None)
    if request.deep:
        if depth is None and (len(long) > 1 or not request.alone):
            depth = next((at for at in reversed(long) if at not in timed), None)
        long = [at for at in long if at != depth]
    frames = timed[0] if timed else long[_leading([shape[at] for at in long]).index("T")] if long else None
    return "".join(
        "T" if at == frames else "Z" if at == depth else label if label in "YX" else "C"
        for at, label in enumerate(labels)
    )


def _with_depth(request: Request, shape: Sequence[int], guess: str, column_major: bool) -> str:
    """Time comes first, unless it runs across files. Of the other axes, the longest is depth."""
    beside = range(guess.index("X") + 1, len(shape))[::-1] if column_major else range(guess.index("Y"))
    long = [at for at in beside if shape[at] > 1]
    across_files = not request.alone and len(long) <= 1 + any(shape[at] <= MOST_COLOURS for at in long)
    frames = None if across_files or not long else long.pop(0)
    depth = max(long, key=shape.__getitem__, default=None)
    return "".join(
        "T" if at == frames else "Z" if at == depth else axis.replace("T", "C")
        for at, axis in enumerate(guess)
    )


def _leading(sizes: Sequence[int]) -> str:
    """The axes before an image's own: frames first, then channels."""
    long = [position for position, size in enumerate(sizes) if size > 1]
    if len(long) > 1 and sizes[long[0]] <= MOST_COLOURS < sizes[long[1]]:
        del long[0]
    return "".join("T" if [position] == long[:1] else "C" for position in range(len(sizes)))


def _guess(shape: Sequence[int]) -> str:
    """A last axis of up to four beside two long ones is colour."""
    colour = len(shape) > 2 and shape[-1] <= MOST_COLOURS and min(shape[-3:-1]) >= NARROWEST_PICTURE
    return _leading(shape[:-3]) + "YXC" if colour else _leading(shape[:-2]) + "YX"


def _likelier(shape: Sequence[int], guess: str) -> str | None:
    """Time at the other end, if that would make frames much more like a camera's."""
    sizes = [size for size in shape if size > 1]
    long = "".join(axis for axis, size in zip(guess, shape, strict=True) if size > 1)
    if long not in ("TYX", "YXT"):
        return None
    taken, other = (sizes[1:], sizes[:2]) if long == "TYX" else (sizes[:2], sizes[1:])
    taken_aspect, other_aspect = (max(pair) / min(pair) for pair in (taken, other))
    squarer = taken_aspect > 2 * other_aspect or taken_aspect > other_aspect == 1
    if squarer and other_aspect <= _USUAL_ASPECT and min(other) >= NARROWEST_PICTURE:
        return "YXT" if long == "TYX" else "TYX"
    return None
