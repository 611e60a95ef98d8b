"""What the estimator asks of a solver, and the choice of one for a back end.

A solver turns frames into records: a shift, and the sums from which its validity follows. It allocates
nothing and keeps no state about a reference, so one solver serves any number of them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

from arena.backends.protocol import Backend
from arena.layout import Layout, Span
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
    def periods(self) -> tuple[int, int]:
        """The size of the transform, at which shifts wrap around."""

    def reference_layouts(self) -> Sequence[Layout]:
        """The buffers that hold a reference for as long as it is used."""

    def batch_layouts(self, count: int) -> Sequence[Layout]:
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
        """Write one row of `records`, float32 (n, RECORD_FLOATS), for each of `frames`, (n, rows, columns).

        The frames keep their own real dtype, and `scale` brings their deviation near 1. `guesses`,
        int32 (n, 2), confines each frame's peak to within GUESS_RADIUS of its row.
        """


def solver_for(call: Call, settings: Settings) -> Solver:
    """From the arena's plan cache. Keep it no longer than the call."""
    return call.cached(settings, lambda: make_solver(call.backend, settings))


def make_solver(backend: Backend, settings: Settings) -> Solver:
    if backend.name == "host":
        from arena.registration.translation.host.solver import HostSolver

        return HostSolver(settings)
    from arena.registration.translation.fused.solver import CudaSolver

    return CudaSolver(cast("CudaBackend", backend), settings)
