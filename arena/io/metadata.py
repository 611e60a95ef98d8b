"""The pixels' size, the frames' interval and the channels' names, as each format states them."""

import html
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from arena.io.optional import require
from arena.layout import Shape

# OME's symbol for each unit, and the other ways to write it.
_SPELLINGS = {
    "m": "meter metre",
    "cm": "centimeter centimetre",
    "mm": "millimeter millimetre",
    "\N{MICRO SIGN}m": "um \N{GREEK SMALL LETTER MU}m micron micrometer micrometre",
    "nm": "nanometer nanometre",
    "pm": "picometer picometre",
    "Å": "a å angstrom",
    "in": "inch inches",
    "pixel": "px",
    "d": "day",
    "h": "hr hour",
    "min": "minute",
    "s": "sec second",
    "ms": "msec millisecond",
    "\N{MICRO SIGN}s": "us usec \N{GREEK SMALL LETTER MU}s microsecond",
    "ns": "nanosecond",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in (symbol, *words.split())}
MICROMETRE = _SYMBOLS["um"]
_OME_NAMES = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
# What XML cannot hold, and what would end a line of ImageJ's or a string of HDF5's.
_NOT_TEXT = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_IMAGEJ_WORDS = ("micron", "microns", "inch", "pixels")
_CENTIMETRE = 3


class Step(NamedTuple):
    """The distance or time between neighbours along an axis."""

    size: float
    unit: str

    @property
    def symbol(self) -> str | None:
        """The unit as OME writes it, if it is known."""
        word = self.unit.lower()
        return _SYMBOLS.get(word) or _SYMBOLS.get(word.removesuffix("s"))


@dataclass(frozen=True)
class Metadata:
    # The file's labels for its axes of more than one entry.
    labels: str = ""
    steps: Mapping[str, Step] = field(default_factory=dict)
    channels: Sequence[str] = ()
    # How ImageJ shows the stack: its colours, and a label for each plane.
    imagej: Mapping[str, Any] = field(default_factory=dict)


def long_labels(labels: str, shape: Sequence[int]) -> str:
    return "".join(label for label, size in zip(labels, shape, strict=False) if size > 1)


def steps_from(given: Mapping[str, tuple[Any, Any]]) -> dict[str, Step]:
    """Those of the sizes and units that are stated. Writers put 0 or nothing for an unknown one."""
    steps = {}
    for axis, (value, unit) in given.items():
        try:
            size = float(str(value))  # By way of text, a float32 keeps its short form.
        except ValueError:
            continue
        if 0 < size < math.inf:
            steps[axis] = Step(size, _text(unit or "pixel"))
    return steps


def _text(name: object) -> str:
    return _NOT_TEXT.sub(" ", name.decode(errors="replace") if isinstance(name, bytes) else str(name))


def names_from(names: Sequence[object]) -> list[str]:
    return [_text(name or "") for name in names] if any(names) else []


def from_attributes(attributes: Mapping[str, Any], labels: str) -> Metadata:
    """From attributes that are named as in OME, or as Fiji and ilastik name them in HDF5."""
    sizes = np.ravel(attributes.get("element_size_um", ()))[::-1]
    steps = steps_from({axis: (size, MICROMETRE) for axis, size in zip("XYZ", sizes, strict=False)})
    steps |= steps_from(
        {
            axis: (attributes.get(name), attributes.get(f"{name}Unit", "s" if axis == "T" else MICROMETRE))
            for axis, name in _OME_NAMES.items()
        }
    )
    return Metadata(labels, steps, names_from(np.ravel(attributes.get("ChannelNames", ())).tolist()))


def to_attributes(metadata: Metadata) -> dict[str, Any]:
    attributes: dict[str, Any] = {"ChannelNames": list(metadata.channels)} if metadata.channels else {}
    for axis, step in metadata.steps.items():
        attributes |= {_OME_NAMES[axis]: step.size, f"{_OME_NAMES[axis]}Unit": step.symbol or step.unit}
    return attributes


def from_tiff(tiff: Any, stored: Any, page: Any) -> Metadata:
    """For tifffile's series `stored`, or for plain pages like `page` if that is None."""
    labels = "" if stored is None else long_labels(stored.axes, stored.shape)
    if stored is not None and stored.kind == "ome":
        return _from_ome(tiff.ome_metadata, tiff.series.index(stored), labels)
    if tiff.is_imagej:
        return _from_imagej(tiff.imagej_metadata, page, labels)
    shaped = tiff.shaped_metadata[0] if stored is not None and stored.kind == "shaped" else {}
    described = from_attributes(shaped, labels)
    # A resolution in inches is that of a screen or a printer.
    tagged = _pixel_size(page, "cm", "cm") if page.resolutionunit == _CENTIMETRE else {}
    return Metadata(labels, {**tagged, **described.steps}, described.channels)


def _pixel_size(page: Any, along_x: object, along_y: object) -> dict[str, Step]:
    def size(axis: str) -> float:
        pixels, length = page.tags.valueof(f"{axis}Resolution", (0, 0))
        return length / pixels if pixels else 0

    return steps_from({"X": (size("X"), along_x), "Y": (size("Y"), along_y)})


def _from_ome(xml: str, number: int, labels: str) -> Metadata:
    images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    if number >= len(images):
        return Metadata(labels)  # The description lies in another file.
    pixels = images[number]
    # Some microscopes give only each plane's time.
    timed = [plane.attrib for plane in pixels.iterfind("{*}Plane[@DeltaT][@TheT]")]
    starts = dict(sorted(((int(plane["TheT"]), float(plane["DeltaT"])) for plane in timed), reverse=True))
    steps = {}
    if len(starts) > 1:
        interval = np.median(np.diff(list(starts.values())) / np.diff(list(starts)))
        steps = steps_from({"T": (f"{interval:.9g}", timed[0].get("DeltaTUnit", "s"))})
    names = names_from([channel.get("Name") for channel in pixels.iterfind("{*}Channel")])
    return Metadata(labels, steps | dict(from_attributes(pixels.attrib, labels).steps), names)


def to_ome(metadata: Metadata, axes: str, shape: Shape, dtype: np.dtype[Any]) -> str:
    """The OME-XML for one image, with a page for each plane."""
    split = axes.index("Y")
    stored = (math.prod(shape[:split]), 1, 1, *shape[split:], 1)[:6]
    xml = require("tifffile", "writing TIFF").OmeXml()
    xml.addimage(dtype, shape, stored, axes=axes, **to_attributes(replace(metadata, channels=())))
    # Some releases of tifffile leave a quotation mark in a name unescaped.
    first, *channels = str(xml.tostring(declaration=True)).split("<Channel ")
    names = [f'Name="{html.escape(name)}" ' for name in metadata.channels] or [""] * len(channels)
    return first + "".join(f"<Channel {name}{rest}" for name, rest in zip(names, channels, strict=True))


def _from_imagej(said: Mapping[str, Any], page: Any, labels: str) -> Metadata:
    def unit(name: str) -> str:
        escaped = str(said.get(name, said.get("unit", "pixel")))
        return re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), escaped)

    steps = _pixel_size(page, unit("unit"), unit("yunit"))
    if "unit" not in said:
        steps = {axis: step for axis, step in steps.items() if step.size != 1}
    interval = said.get("finterval"), unit("tunit") if "tunit" in said else "sec"
    # ImageJ leaves out a spacing of 1.
    spacing = said.get("spacing", 1 if "unit" in said else None), unit("zunit")
    steps |= steps_from({"Z": spacing, "T": interval})
    planes, count = said.get("Labels", []), said.get("channels", 1)
    planes = [planes] if isinstance(planes, str) else planes
    # It has no names for channels, only a label for each plane.
    named = all(label == planes[number % count] for number, label in enumerate(planes))
    shown = {key: said[key] for key in ("Labels", "LUTs", "mode") if key in said}
    return Metadata(labels, steps, names_from(planes[:count]) if named else (), shown)


def to_imagej(metadata: Metadata, planes: int) -> tuple[dict[str, Any], tuple[float, float] | None]:
    """tifffile's `metadata` and `resolution`, for a stack of so many planes."""

    def unit(axis: str) -> str:
        word, symbol = steps[axis].unit, steps[axis].symbol
        plain = (word if word in _IMAGEJ_WORDS else symbol or word).replace("\N{MICRO SIGN}m", "um")
        return re.sub(r"[^ -~]|=", lambda match: f"\\u{min(ord(match[0]), 0xFFFD):04X}", plain)

    steps, said = metadata.steps, dict(metadata.imagej)
    if metadata.channels and "Labels" not in said:
        said["Labels"] = list(metadata.channels) * (planes // len(metadata.channels))
    if lengths := [axis for axis in "XYZ" if axis in steps]:
        said["unit"] = unit(lengths[0])
        said |= {f"{axis.lower()}unit": unit(axis) for axis in lengths if unit(axis) != said["unit"]}
    if "Z" in steps:
        said["spacing"] = steps["Z"].size
    if "T" in steps:
        said["finterval"] = steps["T"].size
        if steps["T"].symbol != "s":
            said["tunit"] = unit("T")
    sized = "X" in steps and "Y" in steps
    return said, (1 / steps["X"].size, 1 / steps["Y"].size) if sized else None
