import numpy as np
import pytest

from arena.signal.masked import masked_correlation, masked_spectra, shifts_within
from tests.signal.cases import noise


def by_definition(first, first_good, second, second_good, shift):
    """The number of good pixels that overlap, and their correlation coefficient."""
    places = np.argwhere(second_good)
    moved = places + shift
    kept = ((moved >= 0) & (moved < first.shape)).all(1)
    kept[kept] = first_good[tuple(moved[kept].T)]
    if kept.sum() < 2:
        return kept.sum(), 0
    return kept.sum(), np.corrcoef(first[tuple(moved[kept].T)], second[tuple(places[kept].T)])[0, 1]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("max_shift", [None, (2, 4), (0, 99)])
def test_each_score_is_the_coefficient_of_the_overlap(pool, dtype, tolerance, max_shift):
    first, first_good = 500 + noise((9, 12), dtype), noise((9, 12), "uint8") > 20
    geometry, origin = shifts_within(first.shape, (7, 13), max_shift)
    spectra = masked_spectra(pool.asarray(first), first_good, geometry)
    for seed in (1, 2):
        second, second_good = noise((7, 13), dtype, seed), noise((7, 13), "uint8", seed) > 20
        surface = masked_correlation(spectra, second, second_good, 0.3, geometry).get()
        shifts = np.array(list(np.ndindex(surface.shape))) - origin
        counts, scores = np.transpose(
            [by_definition(first, first_good, second, second_good, shift) for shift in shifts]
        )
        expected = np.where(counts >= 0.3 * counts.max(), scores, 0)
        np.testing.assert_allclose(surface.ravel(), expected, atol=tolerance)
