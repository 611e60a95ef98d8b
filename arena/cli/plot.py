"""The picture: the drift over time, and the mean image before and after."""

import io
import math
import os
from contextlib import suppress
from typing import Any

import numpy as np

from arena.cli.console import printable
from arena.cli.means import Comparison, Mean
from arena.cli.table import counted
from arena.io.errors import InputError
from arena.io.lazy_arrays import Pixels
from arena.io.optional import require
from arena.registration.fields.field import Field
from arena.registration.offsets import Offsets, RigidOffsets

_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")
_AXES = (("dz (depths)", "#009e73"), ("dy (rows)", "#0072b2"), ("dx (columns)", "#e69f00"))
_FONT, _REGULAR = "DejaVu Sans", 400
# These of Matplotlib's own fonts draw a character as a mathematical symbol or as a box.
_SYMBOL_FONTS = ("cm", "STIX", "Last Resort")
_INVALID = "#d62728"
_MOST_POINTS = 2000
_MOST_MARKERS = 100
_MOST_ARROWS = 32
_LONGEST_NAME = 70
_LONGEST_ASPECT = 4


def plot_format(path: str) -> str:
    """The format for a file of this name. Fails now if drawing would fail after all the work."""
    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix not in _FORMATS:
        raise InputError(f"cannot tell how to write {path}: end its name in .png, .pdf, .svg or .jpg")
    require("matplotlib", "--plot")
    return suffix


def draw(kind: str, name: str, offsets: Offsets, means: Comparison, bent: tuple[int, Field] | None) -> bytes:
    """The picture's file. Matplotlib's writers do not fail cleanly on a full disk, so they get none."""
    file = io.BytesIO()
    # The user's own style could send the title through TeX.
    with require("matplotlib.style", "--plot").context("default"):
        compose(name, offsets, means, bent).savefig(file, format=kind, dpi=130)
    return file.getvalue()


def compose(name: str, offsets: Offsets, means: Comparison, bent: tuple[int, Field] | None = None) -> Any:
    """`bent` is a frame's number and its field, to draw as arrows."""
    figure = require("matplotlib.figure", "--plot").Figure(figsize=(12, 8), layout="constrained")
    name, fonts = _legible(printable(name))
    name = name if len(name) <= _LONGEST_NAME else f"…{name[-_LONGEST_NAME:]}"
    invalid = np.count_nonzero(~offsets.valid)
    title = f"{name}: {counted(len(offsets.valid), 'frame')}, {invalid} invalid"
    figure.suptitle(title, parse_math=False, fontfamily=fonts)
    top, bottom = figure.subfigures(2, 1, height_ratios=(4, 5) if len(means.pairs) == 1 else (5, 3))
    if bent:
        drift, arrows = top.subplots(1, 2)
        _draw_arrows(arrows, *bent, means.pairs[0][0])
    elif isinstance(offsets, RigidOffsets):
        places = top.subplot_mosaic([["drift", "angle"], ["drift", "scale"]])
        drift = places["drift"]
        _draw_turn(places["angle"], places["scale"], offsets)
    else:
        drift = top.subplots()
    _draw_drift(drift, offsets)
    panels = bottom.subplots(1, 2 * len(means.pairs)).reshape(-1, 2)
    for pair, axes, label in zip(means.pairs, panels, ("Mean", "Centre"), strict=False):
        _draw_pair(axes, pair, label)
    return figure


def _legible(text: str) -> tuple[str, list[str]]:
    """The installed fonts that `text` needs, and `text` with escapes for the characters that none has."""
    fonts = require("matplotlib.font_manager", "--plot")
    regular = [
        font
        for font in fonts.fontManager.ttflist
        if (font.style, font.weight) == ("normal", _REGULAR) and not font.name.startswith(_SYMBOL_FONTS)
    ]
    missing, used = set(text), []
    for font in sorted(regular, key=lambda font: (font.name != _FONT, font.name)):
        with suppress(OSError, RuntimeError):  # Matplotlib's list outlives a font that is removed.
            glyph = fonts.get_font(font.fname).get_char_index
            if found := {character for character in missing if glyph(ord(character))}:
                missing -= found
                used.append(font.name)
        if not missing:
            break
    escaped = "".join(ascii(character)[1:-1] if character in missing else character for character in text)
    return escaped, [_FONT, *used]


def _draw_drift(axes: Any, offsets: Offsets) -> None:
    """A long run is drawn in groups of frames: the line is their mean, and the band holds all of them."""
    count = len(offsets.valid)
    group = math.ceil(count / _MOST_POINTS)
    starts = np.arange(0, count, group)
    sizes = np.diff(starts, append=count)
    frames = starts + (sizes - 1) / 2
    valid = np.add.reduceat(offsets.valid, starts, dtype=np.int64)
    few = count <= _MOST_MARKERS
    for (label, colour), column in zip(_AXES[-offsets.shift.shape[1] :], offsets.shift.T, strict=True):
        shift = np.where(offsets.valid, column, np.nan)
        mean = np.add.reduceat(np.nan_to_num(shift), starts) / np.where(valid, valid, np.nan)
        low = np.fmin.reduceat(shift - 2 * offsets.sigma, starts)
        high = np.fmax.reduceat(shift + 2 * offsets.sigma, starts)
        axes.fill_between(frames, low, high, color=colour, alpha=0.25, linewidth=0)
        axes.plot(frames, mean, ".-", color=colour, markersize=6 if few else 1.5, linewidth=1, label=label)
    axes.fill_between([], [], color="grey", alpha=0.25, linewidth=0, label="± 2 sigma")
    if (faulty := valid < sizes).any():
        spans = list(zip(starts[faulty] - 0.5, sizes[faulty], strict=True))
        style = {"color": _INVALID, "alpha": 0.25, "linewidth": 0.5, "label": "invalid"}
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **style)
    axes.set(xlabel="frame", ylabel="shift (pixels)", xlim=(-0.5, count - 0.5))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False, borderaxespad=0)


def _draw_turn(upper: Any, lower: Any, offsets: RigidOffsets) -> None:
    frames = np.flatnonzero(offsets.valid)
    angles = np.unwrap(offsets.angle[frames], period=360)
    for axes, values, label in ((upper, angles, "angle (degrees)"), (lower, offsets.scale[frames], "scale")):
        marker = "." * (len(offsets.valid) <= _MOST_MARKERS)
        axes.plot(frames, values, f"{marker}-", color=_AXES[0][1], linewidth=1)
        axes.set(ylabel=label, xlim=(-0.5, len(offsets.valid) - 0.5))
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(alpha=0.3)
    lower.set_xlabel("frame")


def _draw_arrows(axes: Any, number: int, field: Field, whole: Mean) -> None:
    """The longest arrow spans the distance between two, and windows that were filled in are red."""
    every = math.ceil(max(field.centres.shape[:2]) / _MOST_ARROWS)
    centres, shift, valid = (
        each[::every, ::every] for each in (field.centres, field.shift[0], field.valid[0])
    )
    height, width = whole.rows.stop, whole.columns.stop
    longest, room = np.hypot(*shift.T).max(), min(height / (len(shift) + 1), width / (shift.shape[1] + 1))
    colours = np.where(valid, _AXES[1][1], _INVALID).ravel().tolist()
    style = {"angles": "xy", "scale_units": "xy", "scale": max(longest, 0.01) / room, "color": colours}
    axes.quiver(centres[..., 1], centres[..., 0], shift[..., 1], shift[..., 0], **style)
    aspect = "equal" if max(height / width, width / height) <= _LONGEST_ASPECT else "auto"
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect=aspect)
    axes.set_title(f"Shifts of frame {number}, up to {longest:.3g} px", fontsize="medium")
    axes.tick_params(labelsize="small")


def _draw_pair(panels: Any, pair: tuple[Mean, Mean], label: str) -> None:
    """Both on one grey scale, so that blur shows as lost contrast."""
    images = [mean.image() for mean in pair]
    low, high = _grey_scale(images[1])
    rows, columns = pair[0].rows, pair[0].columns
    height, width = rows.stop - rows.start, columns.stop - columns.start
    extent = (columns.start - 0.5, columns.stop - 0.5, rows.stop - 0.5, rows.start - 0.5)
    aspect = "equal" if max(height / width, width / height) <= _LONGEST_ASPECT else "auto"
    for axes, image, when in zip(panels, images, ("before", "after"), strict=True):
        axes.imshow(image, cmap="gray", vmin=low, vmax=high, extent=extent, aspect=aspect)
        axes.set_title(f"{label} {when}", fontsize="medium")
        axes.tick_params(labelsize="small")
        if np.isnan(image).all():
            axes.text(0.5, 0.5, "no valid frames", ha="center", transform=axes.transAxes)


def _grey_scale(image: Pixels) -> tuple[float, float]:
    values = image[np.isfinite(image)]
    if not values.size:
        return 0, 1
    low, high = np.percentile(values, (0.2, 99.8))
    # A few stars on a flat sky lie beyond any percentile.
    return (low, high) if low < high else (values.min(), values.max())
