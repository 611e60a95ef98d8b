"""Bad pixels in an HDF5 file: those that an NXdetector names, and a photon counter's codes."""

import functools
import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.io.choosing import CALIBRATION
from arena.io.detectors import flagged_pixels
from arena.io.errors import dimensions
from arena.io.hdf5_nodes import follow, words
from arena.io.lazy_arrays import Pixels
from arena.io.request import Request
from arena.io.series import Series

_PHOTON_COUNTER = re.compile(r"eiger|pilatus|/data_\d{6}$", re.IGNORECASE)
_BAD_PIXEL_MAPS = ("/entry/instrument/detector/pixel_mask", "/entry/instrument/detector/detectorSpecific")
_MASK = re.compile(r"pixel_mask(_\d+)?")
# The higher bits only tag a pixel, for instance as interpolated.
_REJECTING_BITS = 0xFFFF

Bad = NDArray[np.bool_]
Test = Callable[[Pixels], Bad]


class Detectors:
    """The detectors of one open file. A stack of many datasets finds them and reads their mask once."""

    def __init__(self, request: Request, file: Any) -> None:
        self._request, self._file = request, file
        self._in_entry = functools.cache(functools.partial(_detectors_in, file))
        self._as_detector = functools.lru_cache(1)(functools.partial(_as_detector, file))
        self._rejected = functools.lru_cache(1)(_rejected)
        self._frames_before: dict[str, int] = {}

    def flagging(self, member: str, dataset: Any, series: Series) -> Series:
        """`series`, with the ways to find its bad pixels. Give a stack's datasets in order."""
        if dataset.ndim == 2 and CALIBRATION.search(member):
            return series
        tests: list[Test] = [flagged_pixels] if _holds_codes(self._file, member, dataset) else []
        shape = tuple(
            size for size, axis in zip(series.array.shape, series.axes, strict=True) if axis in "YX"
        )
        if (detector := self._owner(member, dataset, shape)) is not None:
            tests += _value_tests(detector, dataset.dtype)
            series = self._masked(series, detector, shape)
        if not tests:
            return series
        return replace(series, find_bad=lambda frame: np.logical_or.reduce([test(frame) for test in tests]))

    def _owner(self, member: str, dataset: Any, shape: tuple[int, ...]) -> Any:
        """The detector that holds the dataset or links to it, or else the only one that it can be from."""
        if (parent := self._as_detector(posixpath.dirname(member))) is not None:
            return parent
        found = [
            detector
            for detector in self._in_entry(member.split("/")[1])
            if getattr(follow(detector, "data"), "shape", dataset.shape)[-2:] == dataset.shape[-2:]
        ]
        if len(found) > 1:
            linked = [detector for detector in found if follow(detector, "data") == dataset]
            found = linked[:1] or [
                detector
                for detector in found
                if any(mask is not None and mask.shape[-2:] == shape for mask in _masks_of(detector))
            ]
        if len(found) > 1:
            self._doubt(f"several detectors could have taken {member}")
        return found[0] if len(found) == 1 else None

    def _masked(self, series: Series, detector: Any, shape: tuple[int, ...]) -> Series:
        first = self._frames_before.get(detector.name, 0)
        stop = self._frames_before[detector.name] = first + series.count
        fixed, varying = [], []
        for mask in _masks_of(detector):
            if mask is None:
                self._doubt(f"a pixel_mask of {detector.name} is a link that leads nowhere")
            elif mask.shape in (shape, (1, *shape)):
                fixed.append(mask)
            elif mask.shape[1:] == shape and len(mask) >= stop:
                varying.append(mask)
            else:
                self._doubt(f"{mask.name} is {dimensions(mask.shape)}, which does not fit the frames")
        if fixed and self._rejected(tuple(fixed), shape).all():
            self._doubt(f"{fixed[0].name} rejects every pixel")
            fixed = []
        if not fixed and not varying:
            return series
        transposed, rejected = series.axes.index("X") < series.axes.index("Y"), self._rejected

        def mask_at(number: int) -> Bad:
            bad = rejected(tuple(fixed), shape)
            for mask in varying:
                bad = bad | _rejects(mask[first + number])
            return bad.T if transposed else bad

        return replace(series, mask=mask_at, mask_varies=bool(varying))

    def _doubt(self, cause: str) -> None:
        self._request.remarks.doubts.append(
            f"{self._request.path}: {cause}, so that mask was not used; --mask gives one"
        )


def _as_detector(file: Any, path: str) -> Any:
    group = file[path]
    return group if words(group, "NX_class") == ["NXdetector"] or "pixel_mask" in group else None


def _detectors_in(file: Any, entry: str) -> list[Any]:
    def groups(parent: Any, kind: str) -> list[Any]:
        children = {name: follow(parent, name) for name in parent} if hasattr(parent, "keys") else {}
        return [
            child
            for name, child in children.items()
            if hasattr(child, "keys") and (name == kind or words(child, "NX_class") == [f"NX{kind}"])
        ]

    instruments = groups(follow(file, entry), "instrument")
    return list(dict.fromkeys(found for parent in instruments for found in groups(parent, "detector")))


def _masks_of(detector: Any) -> list[Any]:
    """None stands for a mask behind a broken link. Eigers keep theirs in a group of their own."""
    names = [name for name in detector if isinstance(name, str) and _MASK.fullmatch(name)]
    specific = follow(detector, "detectorSpecific")
    if not names and specific is not None and "pixel_mask" in specific:
        names = ["detectorSpecific/pixel_mask"]
    masks = [follow(detector, name) for name in names]
    return [mask for mask in masks if mask is None or getattr(mask, "ndim", 0) >= 2]


def _rejects(mask: Pixels) -> Bad:
    bad: Bad = mask.astype(np.int64) & _REJECTING_BITS != 0
    return bad


def _rejected(masks: tuple[Any, ...], shape: tuple[int, ...]) -> Bad:
    bad = np.zeros(shape, bool)
    for mask in masks:
        bad |= _rejects(mask[()]).reshape(shape)
    return bad


def _number(detector: Any, name: str) -> float | None:
    field = follow(detector, name)
    if getattr(field, "size", None) != 1 or field.dtype.kind not in "iuf":
        return None
    return float(np.ravel(field[()])[0])


def _value_tests(detector: Any, dtype: np.dtype[Any]) -> list[Test]:
    """The detector's limits are in counts, so they say nothing of frames that were corrected into floats."""
    if dtype.kind not in "iu":
        return []
    tests: list[Test] = []
    highest, lowest = _number(detector, "saturation_value"), _number(detector, "underload_value")
    # Writers put 0 or -1 for a limit that they do not know.
    if highest is not None and highest > 0:
        tests.append(lambda frame: frame > highest)
    if lowest is not None:
        tests.append(lambda frame: frame < lowest)
    # Counts that were widened keep the narrower type's maximum as their code for a gap.
    bits = _number(detector, "bit_depth_image") or _number(detector, "bit_depth_readout")
    if bits in (8, 16, 32) and bits < 8 * dtype.itemsize:
        tests.append(lambda frame: frame == 2**bits - 1)
    return tests


def _holds_codes(file: Any, member: str, dataset: Any) -> bool:
    """Whether these are a photon counter's frames, in which gaps and dead pixels hold codes."""
    # In uint32 the code is already the one that registration knows.
    if dataset.ndim < 3 or dataset.dtype.kind not in "iu" or dataset.dtype == np.uint32:
        return False
    return bool(
        _PHOTON_COUNTER.search(member)
        or "image_nr_low" in dataset.attrs  # An Eiger's data file, without its master.
        or any(follow(file, name) is not None for name in _BAD_PIXEL_MAPS)
    )
