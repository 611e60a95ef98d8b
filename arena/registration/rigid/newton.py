"""From a pass's sums to a step, and to the error that is left at the frame's corners. All is on the host.

Places are complex numbers, row + 1j * column, so that a turn with a change of scale is a product.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.layout import Shape
from arena.registration.rigid import fit

# Interpolation spreads the noise of a pixel, so its variance understates what the slopes pick up.
NOISE_FACTOR = 3.0
# Even clean features seem this many pixels off, which a small or round scene magnifies at the corners.
ALIASING = 0.0015
# A stretch or a shear counts as error as far as it exceeds this many of its own standard errors.
MISFIT_ERRORS = 2.5

# An affine displacement has six coefficients: of 1, y and x for the row, and the same for the column.
_PRODUCT = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])  # the place in MOMENTS of the product of two of those
_PAIR = np.array(
    [[fit.PAIRS.index((min(i, j), max(i, j))) for j in range(fit.WAYS)] for i in range(fit.WAYS)]
)
_TURN, _ZOOM = (0, 0, -1, 0, 1, 0), (0, 1, 0, 0, 0, 1)
_STRETCH, _SHEAR = (0, 1, 0, 0, 0, -1), (0, 0, 1, 0, 1, 0)


class Motions(NamedTuple):
    """The reference at `centre + p` is the frame at `centre + linear * p - shift`, in the frame's pixels."""

    linear: NDArray[np.complex128]
    shift: NDArray[np.complex128]


class Model(NamedTuple):
    """What is fitted."""

    shape: Shape
    scales: bool
    limits: tuple[float, ...]  # of the centre's shift, along each of the frame's axes

    @property
    def centre(self) -> complex:
        return complex((self.shape[0] - 1) / 2, (self.shape[1] - 1) / 2)


def maps(model: Model, motions: Motions, factor: int) -> NDArray[np.float32]:
    """As `fit.sums` takes them, for a level."""
    origin = (model.centre * (1 - motions.linear) - motions.shift) / factor
    return np.stack([motions.linear, origin], -1).astype(np.complex64).view(np.float32)


def _inverse(matrices: Any) -> tuple[Any, Any]:
    """Of symmetric matrices with their eigenvalues made positive, and which had them so already."""
    values, vectors = np.linalg.eigh(matrices)
    least = 1e-9 * abs(values).max(1, keepdims=True) + 1e-300
    return vectors / np.maximum(abs(values), least)[:, None] @ vectors.mT, (values > least).all(1)


@lru_cache(maxsize=64)
def _geometry(centre: complex) -> tuple[Any, Any]:
    """What each coefficient does: to a tile in each way, in multiples of its 1, y and x; and to each corner.

    For the coefficients, places count from the centre, and the corners lie at a distance of 1.
    """
    radius, corner = abs(centre), centre / abs(centre)
    centring = np.diag([1, 1 / radius, 1 / radius])
    centring[1:, 0] = -corner.real, -corner.imag
    on_tiles = np.zeros((6, 3 * fit.WAYS))
    on_tiles[:, :6] = np.kron(np.eye(2), centring)
    on_tiles[:, 6::3] = np.transpose([_TURN, _ZOOM]) / (2 * radius)
    places = [(1, corner.real * y, corner.imag * x) for y in (-1, 1) for x in (-1, 1)]
    return on_tiles, np.array([np.kron(np.eye(2), place) for place in places])


class Step:
    """The Newton step of each frame. Distances are in the level's pixels."""

    def __init__(self, model: Model, motions: Motions, factor: int, sums: NDArray[np.float64]) -> None:
        self._model, self._motions, self._factor = model, motions, factor
        # All or none, since a pull of 0 beside a sound curvature would pass for a settled fit.
        self._sums = sums = np.where(np.isfinite(sums).all((1, 2), keepdims=True), sums, 0)
        self._radius = abs(model.centre) / factor
        self._on_tiles, self._corners = _geometry(model.centre / factor)
        self._pull = self._on_tiles @ sums[:, fit.PULL, :3].reshape(len(sums), -1, 1)
        self._curvature = self._matrix(fit.CURVATURE)
        self._response, self.peaked = self._response_to([_TURN, _ZOOM][: 1 + model.scales])
        self._change = (-self._response @ self._pull)[..., 0]
        self.length = np.sqrt(self._squared_distance(self._change))

    def _matrix(self, rows: slice) -> Any:
        blocks = self._sums[:, rows][:, _PAIR[:, None, :, None], _PRODUCT[None, :, None, :]]
        return self._on_tiles @ blocks.reshape(len(blocks), 3 * fit.WAYS, -1) @ self._on_tiles.T

    def _response_to(self, shapes: list[Any]) -> tuple[Any, Any]:
        """The inverse curvature within these displacements and the free shifts, and whether it is a peak."""
        back = abs(self._motions.linear) / self._motions.linear
        along = [way * back for way, limit in zip((1, 1j), self._model.limits, strict=True) if limit]
        basis = np.zeros((len(back), 6, len(along) + len(shapes)))
        for column, way in enumerate(along):
            basis[:, 0, column], basis[:, 3, column] = way.real, way.imag
        basis[:, :, len(along) :] = np.transpose(shapes)
        inverse, peaked = _inverse(basis.mT @ self._curvature @ basis)
        return basis @ inverse @ basis.mT, peaked

    def _squared_distance(self, change: Any) -> Any:
        """At the corner that moves most."""
        return np.square(self._corners @ change[:, None, :, None]).sum((2, 3)).max(1)

    def _variance(self, response: Any) -> Any:
        """At the worst corner: by the tiles' scatter, or by the noise where too few tiles hold the scene."""
        gains = self._corners @ response[:, None]
        return np.max([(gains @ each[:, None] * gains).sum((2, 3)).max(1) for each in self._spreads], 0)

    @cached_property
    def _spreads(self) -> tuple[Any, Any]:
        """Two estimates of the pull's covariance."""
        noise = self._matrix(fit.NOISE)
        along, curved = (each[:, 0, 0] + each[:, 3, 3] for each in (noise, self._curvature))
        least = (ALIASING * curved / 2) ** 2 / np.where(along > 0, along, np.inf)
        return self._matrix(fit.SCATTER), noise * np.maximum(least, NOISE_FACTOR)[:, None, None]

    def taken(self, share: Any) -> Motions:
        """The motions after that share of each step."""
        change = self._change * share[:, None]
        linear, shift = self._motions
        turned = linear * np.exp((change[:, 1] + 1j * change[:, 4]) / self._radius)
        return Motions(turned, shift - linear * (change[:, 0] + 1j * change[:, 3]) * self._factor)

    def reverses(self, earlier: Step) -> Any:
        return (self._change * earlier._change).sum(1) < 0

    def variance(self) -> Any:
        """Of the worst corner, with any stretch or shear that the motion cannot express."""
        wider = [[_TURN, _ZOOM, _STRETCH, _SHEAR], [_TURN, _ZOOM]][: 2 - self._model.scales]
        misfit = np.max([self._misfit(shapes) for shapes in wider], 0)
        return np.where(self.peaked, self._variance(self._response) + misfit, np.inf)

    def _misfit(self, shapes: list[Any]) -> Any:
        response = self._response_to(shapes)[0]
        further = self._squared_distance((-response @ self._pull)[..., 0] - self._change)
        return np.maximum(further - MISFIT_ERRORS**2 * self._variance(response), 0)

    def correlation(self) -> Any:
        totals = self._sums[:, :, 0]
        both = totals[:, fit.REFERENCE_VARIANCE] * totals[:, fit.FRAME_VARIANCE]
        return np.clip(totals[:, fit.COVARIANCE] / np.sqrt(np.where(both > 0, both, np.inf)), 0, 1)
