"""The steps of correlation that are neither an FFT, a map nor a reduction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, cast

from arena.backends.protocol import Backend, Stream
from arena.layout import Shape, Span
from arena.signal.steps.host import HostSteps

if TYPE_CHECKING:
    from arena.backends.cuda.backend import CudaBackend


class Tiler(Protocol):
    """Convolves 2-D float32 frames with kernels of one shape, a tile at a time."""

    @property
    def tile(self) -> Shape: ...

    def transform(self, kernel: Span, spectrum: Span, stream: Stream) -> None:
        """From a contiguous float32 kernel to a complex64 `tile` at the start of `spectrum`, for `run`."""

    def run(
        self, frames: Span, spectrum: Span, out: Span, margin: Shape, correlates: bool, stream: Stream
    ) -> None:
        """Fill a stack `out`, which does not overlap the stack `frames`. Both may be strided.

        The first result reads from `margin` elements before a frame's first. Frames have zeros around them.
        """


class Steps(Protocol):
    def tiler(self, kernel_shape: Shape, lengths: Shape) -> Tiler | None:
        """None where FFTs of whole frames, of size `lengths`, would be faster."""

    def window_moments(self, source: Span, out: Span, stream: Stream) -> None:
        """The moments of each window along the middle of three axes, as long as the two shapes imply.

        Both are contiguous. A complex128 element is the mean and variance of a group of values, a float in
        `source` is one value, and a float in `out` is the standard deviation. Only a window's own elements
        enter its result, so a flat one has a variance of exactly 0 whatever lies beside it.
        """

    def inner_products(self, first: Span, second: Span, out: Span, stream: Stream) -> None:
        """`out[...] = first @ second.T`, for contiguous matrices of one complex dtype."""


def steps_for(backend: Backend) -> Steps:
    if backend.name == "host":
        return HostSteps()
    from arena.signal.steps.cuda import CudaSteps

    return CudaSteps(cast("CudaBackend", backend).kernels)
