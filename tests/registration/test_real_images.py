import re
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image

from arena import Arena, build_reference, register
from benchmarks import accuracy
from benchmarks.pairs import CONDITIONS, HELD_OUT, pairs
from benchmarks.synthetic import SCENES, drawn, volume
from tests.registration.scenes import METHODS, assert_found


def grey(path):
    with Image.open(path) as picture:
        return np.asarray(picture.convert("L"))


def cases(count, side=128):
    return {each.name: list(pairs(HELD_OUT, each, count, side=side, reach=side // 10)) for each in CONDITIONS}


def test_the_accuracy_figures_on_a_sample_of_the_benchmark(pool):
    drawn_scenes = [*SCENES.items(), ("volumes", volume)]
    found = {name: accuracy.ours(each, "precise", pool) for name, each in cases(16).items()}
    found |= {name: accuracy.ours(list(drawn(scene, 2)), "precise", pool) for name, scene in drawn_scenes}
    # A share of under 2% cannot be read from so few pairs, and their 95th percentile is nearly their worst.
    # So the figures are those of valid pairs, and failures are counted over all conditions.
    valid = {
        name: accuracy.Outcome(*(column[each.valid] for column in astuple(each)))
        for name, each in found.items()
    }
    missed = [
        claim
        for claim in accuracy.claims(valid)
        if not claim.met and not re.search("1 px off|called valid", claim.what)
    ]
    assert not missed
    assert sum((found[name].error > 1).sum() for name in accuracy.TARGETS) <= 1
    assert sum((~found[name].valid).sum() for name in accuracy.TARGETS) <= 1
    assert sum((each.error[each.valid] > 1).sum() for each in found.values()) <= 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("side", [45, 70, 128, 140, 300])
def test_the_back_ends_agree(gpu_pool, method, side):
    chosen = {name: each for name, each in cases(16, side).items() if name in accuracy.AGREEING}
    with Arena("32 MiB", backend="host") as host:
        found = [
            {name: accuracy.ours(each, method, pool) for name, each in chosen.items()}
            for pool in (gpu_pool, host)
        ]
    assert accuracy.disagreement(*found) < 0.01


def test_colloids_drift_slowly(pool, samples):
    frames = [grey(samples / "colloids" / f"bulk_water_{index:03}.png") for index in (0, 15)]
    for method in ("precise", "fast"):
        assert_found(register(*frames, method=method, arena=pool), (-0.15, -0.6), 0.15)


def test_the_calcium_movie_is_still(pool, samples):
    frames = np.load(samples / "calcium.npy")[::3][:64]
    for reference, spread in ((frames[0], 0.08), (build_reference(frames, rounds=2, arena=pool), 0.06)):
        found = register(reference, frames, arena=pool)
        assert found.valid.all()
        assert abs(found.shift).max() < 0.25
        assert found.shift.std(0).max() < spread


@pytest.mark.parametrize(("name", "shift"), [("X75Y75", (75, -75)), ("X130Y130", (130, -130))])
def test_ultrasound_fans_that_overlap_little(pool, samples, name, shift):
    both = np.array(
        [grey(samples / "ultrasound" / f"{kind}{name}.png") for kind in ("Original", "Transformed")]
    )
    assert_found(register(*np.where(both > 0, both, np.nan), arena=pool), shift)
