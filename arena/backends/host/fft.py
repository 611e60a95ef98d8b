"""FFT plans on `scipy.fft`, one axis at a time, in place or in strips of rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from arena.backends import shutdown
from arena.backends.host.elementwise import THREAD_SHARE, copy, in_parallel, strip_length
from arena.backends.protocol import PlanKey
from arena.backends.workers import thread_count
from arena.graph.schedule import Lines
from arena.layout import Span, WorkArea, as_ndarray


def transform_in_place(transform: Any, data: NDArray[Any], **options: Any) -> None:
    result = transform(data, overwrite_x=True, **options)
    # SciPy may overwrite, but does not promise to.
    if result.__array_interface__["data"] != data.__array_interface__["data"]:
        data[...] = result


def transformed_lines(values: NDArray[Any], axis: int, lines: Lines, inverse: bool) -> Any:
    """Unscaled. An array that has memory of its own is a temporary, and may be overwritten."""
    pair = (scipy.fft.rfft, scipy.fft.irfft) if lines.real else (scipy.fft.fft, scipy.fft.ifft)
    norm = "forward" if inverse else "backward"
    return pair[inverse](values, lines.length, axis, norm, overwrite_x=values.base is None, workers=1)


class HostPlan:
    work = WorkArea.of((0,), np.uint8)

    def __init__(self, key: PlanKey) -> None:
        self._key = key

    def run(self, source: Span, target: Span, work: Span, stream: None) -> None:
        shutdown.checkpoint()
        key = self._key
        signal = as_ndarray((target if key.inverse else source).as_layout(key.signal))
        spectrum = as_ndarray((source if key.inverse else target).as_layout(key.spectrum))
        axes = tuple(range(1, signal.ndim))
        if key.dtype.kind == "c":
            given, result = (spectrum, signal) if key.inverse else (signal, spectrum)
            if source.address != target.address:
                copy(result, given)
            self._complex(result, axes)
        elif key.inverse:
            self._complex(spectrum, axes[:-1])
            self._rows(signal, spectrum, lambda rows: scipy.fft.irfft(rows, key.shape[-1], norm="forward"))
        else:
            self._rows(spectrum, signal, scipy.fft.rfft)
            self._complex(spectrum, axes[:-1])

    def _complex(self, data: NDArray[Any], axes: tuple[int, ...]) -> None:
        if not axes:
            return
        transform, norm = (scipy.fft.ifftn, "forward") if self._key.inverse else (scipy.fft.fftn, "backward")
        workers = max(min(data.size // THREAD_SHARE, thread_count()), 1)
        transform_in_place(transform, data, axes=axes, norm=norm, workers=workers)

    @staticmethod
    def _rows(target: NDArray[Any], source: NDArray[Any], transform: Any) -> None:
        # In place, each row's result covers that row alone.
        target, source = (data.reshape(-1, data.shape[-1], copy=False) for data in (target, source))

        def work(index: Any) -> None:
            target[index] = transform(source[index])

        in_parallel(source.shape, max(strip_length(source.size, 2 * source.itemsize), source.shape[-1]), work)
