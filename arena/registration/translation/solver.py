"""What the estimator asks of a solver, and the choice of one for a back end.

A solver turns frames into records: a shift, and the sums from which its validity follows. It allocates
nothing and keeps no state about a reference, so one solver serves any number of them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

from arena.layout import DType, Layout, Shape, Span
from arena.registration.translation.compiled.solver import CompiledSolver
from arena.registration.translation.settings import Settings
from arena.runtime.call import Call

if TYPE_CHECKING:
    from arena.backends.cuda.backend import CudaBackend


class Solver(Protocol):
    """Measures frames of one shape. Its methods only queue work, and may be called from any thread."""

    @property
    def batch_limit(self) -> int:
        """The batch size past which nothing is gained."""

    @property
    def periods(self) -> Shape:
        """The size of the transform, at which shifts wrap around."""

    def expect(self, dtype: DType) -> None:
        """A hint that a reference and frames of `dtype` will come, so that their kernels can compile now."""

    def reference_layouts(self) -> Sequence[Layout | None]:
        """The buffers that hold a reference for as long as it is used."""

    def batch_layouts(self, count: int, guessing: bool = False) -> Sequence[Layout]:
        """The scratch, FFT work areas included, for `set_reference` or for up to `count` frames."""

    def set_reference(
        self,
        reference: Span,
        weights: Span | None,
        kept: Sequence[Span],
        scratch: Sequence[Span],
        stream: Any,
    ) -> None:
        """Fill `kept` from a contiguous, finite float32 image of mean 0 and deviation 1, or all zeros.

        `weights`, alike in layout, fall smoothly from 1 to 0 around the holes that all frames share.
        """

    def measure(
        self,
        frames: Span,
        scale: float,
        guesses: Span | None,
        kept: Sequence[Span],
        scratch: Sequence[Span],
        records: Span,
        stream: Any,
    ) -> None:
        """Write one row of `records`, which have a `records_layout`, for each of `frames`.

        The frames keep their own real dtype, and `scale` brings their deviation near 1. `guesses`,
        int32 (n, axes), confines each frame's peak to within GUESS_RADIUS of its row. It needs scratch
        for `guessing`.
        """


def solver_for(call: Call, settings: Settings) -> Solver:
    """The fused kernels where they serve, else the compiled estimator. Keep it no longer than the call."""
    if call.backend.name == "cuda" and (fused := call.cached(settings, lambda: _fused(call, settings))):
        return fused
    return CompiledSolver(call, settings)


def _fused(call: Call, settings: Settings) -> Solver | None:
    from arena.registration.translation.fused.solver import FusedSolver
    from arena.registration.translation.fused.tiles import fused_grid

    backend = cast("CudaBackend", call.backend)
    grid = fused_grid(settings, backend.kernels.limits)
    return None if grid is None else FusedSolver(backend, settings, grid)
