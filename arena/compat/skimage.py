"""`skimage.registration.phase_cross_correlation`, on an arena.

M. Guizar-Sicairos, S. T. Thurman and J. R. Fienup, "Efficient subpixel image registration algorithms",
Optics Letters 33, 2008. `arena.Registration` is faster and more accurate; this keeps scikit-image's numbers.
"""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.arrays.arena import Arena, allocator_for
from arena.compat.disambiguation import choose_period
from arena.compat.peaks import PeakFinder
from arena.compat.upsampled_dft import UpsampledDft
from arena.compiled.function import compile
from arena.compiled.programs import Program
from arena.layout import DType, Layout, Span
from arena.runtime.call import Call, Data
from arena.runtime.reductions import Reductions
from arena.signal.checks import require_transformable
from arena.signal.masked import masked_correlation, masked_spectra, shifts_within
from arena.signal.modes import Geometry
from arena.signal.spectra import Transforms

__all__ = ["phase_cross_correlation"]

# Callers may match on the start of a message, so these begin as scikit-image's do.
_NAN_FOUND = (
    "NaN values found, please remove NaNs from your input data or use the `reference_mask`/`moving_mask` "
    "keywords, which are True for the good pixels, as np.isfinite(image) is"
)


def phase_cross_correlation(
    reference_image: Any,
    moving_image: Any,
    *,
    upsample_factor: float = 1,
    space: str = "real",
    disambiguate: bool = False,
    reference_mask: Any = None,
    moving_mask: Any = None,
    overlap_ratio: float = 0.3,
    normalization: str | None = "phase",
    arena: Arena | None = None,
    stream: Any = None,
) -> tuple[NDArray[Any], Any, Any]:
    """`(shift, error, phasediff)`, with scikit-image's arguments and results, for one to three axes.

    `shift` moves `moving_image` onto `reference_image`. Images and masks may lie on the host or the device;
    the results are on the host. With a mask, only `overlap_ratio` applies, and the last two results are NaN.
    """
    given = (reference_image, moving_image, reference_mask, moving_mask)
    with Call(allocator_for(arena, *given), stream, "phase_cross_correlation") as call:
        reference, moving = call.source(reference_image), call.source(moving_image)
        if reference_mask is not None or moving_mask is not None:
            masks = [None if mask is None else call.source(mask) for mask in (reference_mask, moving_mask)]
            return _masked_shift(call, reference, moving, masks[0], masks[1], overlap_ratio), np.nan, np.nan
        if reference.shape != moving.shape:
            raise ValueError(f"images must be same shape, not {reference.shape} and {moving.shape}")
        if space.lower() not in ("real", "fourier"):
            raise ValueError(f'space argument must be "real" or "fourier", not {space!r}')
        if normalization not in ("phase", None):
            raise ValueError(f"normalization must be either phase or None, not {normalization!r}")
        if not 0 < upsample_factor < math.inf:
            raise ValueError(f"upsample_factor must be a positive number, not {upsample_factor}")
        require_transformable({"reference_image": reference.shape})
        pair = _Pair(call, reference, moving, space.lower() == "fourier", upsample_factor)
        shift, peak, powers = pair.measure(normalization == "phase")
        images = pair.on_host() if disambiguate else None

    if images is not None:
        chosen = choose_period(*images, shift)
        if chosen is None:
            warnings.warn(
                f"Could not determine real-space shift for periodic shift {shift!r}: "
                "`disambiguate=True` found no overlap in which both images vary",
                stacklevel=2,
            )
        shift = shift if chosen is None else chosen
    if powers[0] * powers[1] == 0:
        warnings.warn(
            f"Could not determine RMS error between images with the mean powers {powers[0]} and {powers[1]}: "
            "the reference or the moving image may be empty",
            stacklevel=2,
        )
    with np.errstate(all="ignore"):
        error = np.sqrt(abs(1 - (abs(np.complex128(peak)) / powers[0]) * (abs(peak) / np.float64(powers[1]))))
    return shift, peak.real.dtype.type(error), np.angle(peak)


def _precision(*images: Data) -> DType:
    """scikit-image's, which takes even uint8 to float64."""
    kinds = (np.finfo(image.dtype).dtype if image.dtype.kind in "fc" else np.float64 for image in images)
    return np.result_type(np.float32, *kinds)


class _Pair:
    """Two images without masks, in one call's scratch."""

    def __init__(
        self, call: Call, reference: Data, moving: Data, in_fourier: bool, upsampling: float
    ) -> None:
        self._call, self._sources, self._in_fourier = call, (reference, moving), in_fourier
        self._real = _precision(reference, moving)
        shape, dtype = reference.shape, np.result_type(self._real, np.complex64)
        self._transforms = Transforms(call, shape, dtype)
        self._reductions = Reductions(call)
        self._zoom = None if upsampling == 1 else UpsampledDft(call, shape, dtype, upsampling)
        self._finder = PeakFinder(call, self._reductions, shape)
        slots, self._work, self._first, self._second, indices, zoomed = call.scratch(
            self._reductions.layout,
            self._transforms.work,
            *[Layout.of(shape, dtype)] * 2,
            self._finder.layout,
            None if self._zoom is None else self._zoom.layout,
        )
        self._reductions.use(slots)
        self._finder.use(indices)
        if self._zoom is not None:
            self._zoom.use(zoomed)

    def measure(self, whiten: bool) -> tuple[NDArray[Any], Any, list[float]]:
        """The shift, the complex correlation there, and each image's power on the same scale."""
        call, product, surface = self._call, self._first, self._second
        for buffer, source in zip((product, surface), self._sources, strict=True):
            call.load(buffer, source)
            if not self._in_fourier:
                self._transforms.forward(buffer, self._work)
            self._reductions.sum(_power, buffer)
        powers = self._reductions.read()
        if not all(map(math.isfinite, powers)):
            raise ValueError(_NAN_FOUND)
        limits = np.finfo(self._real)
        typical = math.sqrt(powers[0]) * math.sqrt(powers[1]) / surface.size
        if typical < limits.tiny / limits.eps**2:
            # Such products lie far under the floor of the whitening, which so would only scale them.
            powers, whiten = self._scale_up(), False
        if whiten:
            call.map(_cross_phase, product, product, surface, 100 * np.finfo(self._real).eps)
        else:
            call.map(_cross_power, product, product, surface)
        call.map(np.multiply, surface, product, self._transforms.scale)
        self._transforms.inverse(surface, self._work)

        index = self._finder.first_strongest(surface)
        if index is None:
            raise ValueError(f"the images' correlation overflows {self._real}: scale them down. {_NAN_FOUND}")
        signed = [at - side if at > side // 2 else at for at, side in zip(index, surface.shape, strict=True)]
        shift = np.array(signed, self._real)
        if self._zoom is None:
            return shift, call.get(surface[index])[()], [power / surface.size for power in powers]
        shift, peak = self._zoom.refine(product, shift)
        shift[np.equal(surface.shape, 1)] = 0
        return shift, peak, powers

    def _scale_up(self) -> list[float]:
        """Bring both spectra near 1, so that their product does not underflow. Return their new powers."""
        spectra = self._first, self._second
        for spectrum in spectra:
            self._reductions.fold(np.maximum, np.absolute, spectrum)
        for spectrum, largest in zip(spectra, self._reductions.read(), strict=True):
            root = 2.0 ** (-math.frexp(largest)[1] // 2)  # the whole factor may be beyond the dtype
            self._call.map(_times_twice, spectrum, spectrum, root)
            self._reductions.sum(_power, spectrum)
        return self._reductions.read()

    def on_host(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The images in real space, to within a scale."""
        reference, moving = map(self._image, self._sources)
        return reference, moving

    def _image(self, source: Data) -> NDArray[Any]:
        if self._in_fourier:
            self._call.load(self._first, source)
            self._transforms.inverse(self._first, self._work)
            source = self._first
        return self._call.get(source) if isinstance(source, Span) else source


def _power(value: Any) -> Any:
    real, imag = value.real.astype(np.float64), value.imag.astype(np.float64)
    return real * real + imag * imag


def _times_twice(value: Any, factor: Any) -> Any:
    return value * factor * factor


def _cross_power(first: Any, second: Any) -> Any:
    return first * np.conjugate(second)


def _cross_phase(first: Any, second: Any, least: Any) -> Any:
    product = _cross_power(first, second)
    return product / np.maximum(np.abs(product), least)


def _masked_shift(
    call: Call,
    reference: Data,
    moving: Data,
    reference_mask: Data | None,
    moving_mask: Data | None,
    ratio: float,
) -> NDArray[np.float64]:
    if reference_mask is None:
        reference_mask = np.broadcast_to(True, reference.shape)
    if moving_mask is None:
        if reference.shape != moving.shape:
            raise ValueError(
                f"Input images have different shapes, moving_mask must be explicitly set: {reference.shape} "
                f"and {moving.shape} cannot share a mask"
            )
        moving_mask = reference_mask
    for image, mask in ((reference, reference_mask), (moving, moving_mask)):
        if image.shape != mask.shape:
            raise ValueError(
                f"Image sizes must match their respective mask sizes, unlike {image.shape} and {mask.shape}"
            )
        if image.dtype.kind == "c":
            raise ValueError(f"complex-valued images are not supported with masks, and one is {image.dtype}")
    require_transformable({"reference_image": reference.shape, "moving_image": moving.shape})

    dtype = _precision(reference, moving)
    geometry, origin = shifts_within(reference.shape, moving.shape)
    sources = (reference, reference_mask, moving, moving_mask)
    layouts = [Layout.of(image.shape, kind) for image in (reference, moving) for kind in (dtype.name, "bool")]
    program, reductions = Program(call, _masked_peak, *layouts, 1.0, geometry=geometry), Reductions(call)
    slots, scratch, centre, *loaded = call.scratch(
        reductions.layout, program.scratch, *program.results, *layouts
    )
    reductions.use(slots)
    first, first_good, second, second_good = loaded
    for span, source in zip(loaded, sources, strict=True):
        call.load(span, source)
    reductions.sum(_unmasked_non_finite, first, first_good)
    reductions.sum(_unmasked_non_finite, second, second_good)
    if any(reductions.read()):
        raise ValueError(_NAN_FOUND)
    program.run(scratch, *loaded, float(ratio), centre)
    # Between images of different sizes, scikit-image measures from centre to centre.
    shift: NDArray[np.float64] = call.get(centre) - origin + np.subtract(moving.shape, reference.shape) / 2
    return shift


@compile
def _masked_peak(
    first: Any, first_good: Any, second: Any, second_good: Any, ratio: float, geometry: Geometry
) -> Any:
    """The mean index of the scores that equal the highest."""
    spectra = masked_spectra(first, first_good, geometry)
    surface = masked_correlation(spectra, second, second_good, ratio, geometry)
    highest = surface >= surface.max()
    sums = [xp.where(highest, index, 0).sum() for index in xp.indices(surface.shape, sparse=True)]
    return xp.stack(sums) / highest.sum()


def _unmasked_non_finite(value: Any, good: Any) -> Any:
    return good & ~np.isfinite(value)
