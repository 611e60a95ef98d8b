"""The correlation pipelines' own steps, on NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from arena.backends.host.elementwise import STRIP, in_parallel
from arena.layout import Shape, Span, as_ndarray


class HostSteps:
    def tiler(self, kernel_shape: Shape, lengths: Shape) -> None:
        return None

    def window_moments(self, source: Span, out: Span, stream: None) -> None:
        values, results = as_ndarray(source), as_ndarray(out)
        length = values.shape[1] - results.shape[1] + 1
        in_whole_groups = results.shape[1] // length * length
        if in_whole_groups:
            _fill_groups(values[:, : in_whole_groups + length - 1], results[:, :in_whole_groups], length)
        if rest := results.shape[1] - in_whole_groups:
            _fill_groups(values[:, in_whole_groups:], results[:, in_whole_groups:], rest)

    def inner_products(self, first: Span, second: Span, out: Span, stream: None) -> None:
        np.matmul(as_ndarray(first), as_ndarray(second).T, out=as_ndarray(out))


def _fill_groups(values: NDArray[Any], results: NDArray[Any], group: int) -> None:
    """The windows of a group share an element, from which they are summed outwards in both directions."""
    length = values.shape[1] - results.shape[1] + 1
    runs = sliding_window_view(values, group + length - 1, axis=1)[:, ::group]
    targets = sliding_window_view(results, group, axis=1, writeable=True)[:, ::group]

    def mean_of_windows(terms: NDArray[Any]) -> NDArray[Any]:
        sums: NDArray[Any] = np.cumsum(terms[..., length - 1 :: -1], axis=-1)[..., ::-1][..., :group]
        sums[..., 1:] += np.cumsum(terms[..., length:], axis=-1)
        sums /= length
        return sums

    @np.errstate(all="ignore")  # the pipeline reports values that are not finite
    def work(index: Any) -> None:
        run, target = runs[index], targets[index]
        pivot = run.real[..., length - 1, None].astype(np.float64)
        offsets = run.real - pivot
        squares = offsets * offsets + run.imag if run.dtype.kind == "c" else offsets * offsets
        mean = mean_of_windows(offsets)
        variance = np.maximum(mean_of_windows(squares) - mean * mean, 0)
        if target.dtype.kind == "c":
            target.real, target.imag = pivot + mean, variance
        else:
            target[...] = np.sqrt(variance)

    in_parallel(runs.shape[:-1], max(STRIP // runs.shape[-1], 1), work)
