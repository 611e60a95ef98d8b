"""Print the accuracy table for rotation and scale: `motion=` beside pystackreg, on the same pairs."""

import argparse
import importlib.util
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from arena import Arena, register
from benchmarks.accuracy import Claim, print_claims, print_row
from benchmarks.pairs import HELD_OUT
from benchmarks.turned_pairs import TurnedPair, stackreg, turned_pairs, worst_corner

SCENES = {"texture": ("texture",), "particles": ("particles",), "photographs": HELD_OUT}
MOTIONS = {
    "up to 3°": ("rigid", {"angles": (0, 3)}),
    "17°": ("rigid", {"angles": (17, 17)}),
    "any angle, scale 0.75 to 1.35": ("similarity", {"scales": (0.75, 1.35)}),
}
TARGET = 0.03  # pixels, for scenes with detail everywhere


class Outcome(NamedTuple):
    """At each frame's worst corner."""

    error: np.ndarray
    sigma: np.ndarray
    valid: np.ndarray


def ours(cases: Sequence[TurnedPair], motion: str, pool: Arena) -> Outcome:
    found = [register(case.reference, case.frame, motion=motion, arena=pool) for case in cases]
    sigma, valid = np.array([each.sigma for each in found]), np.array([each.valid for each in found])
    return Outcome(errors(cases, [each.matrix for each in found]), sigma, valid)


def errors(cases: Sequence[TurnedPair], matrices: Sequence[np.ndarray]) -> np.ndarray:
    true = np.array([case.matrix for case in cases])
    return np.nan_to_num(worst_corner(np.array(matrices), true, cases[0].frame.shape), nan=np.inf)


def cell(error: np.ndarray) -> str:
    kept = error[error <= 1]
    figures = f"{np.median(kept):.3f}, {kept.max():.3f}" if len(kept) else "lost"
    return f"{figures} ({100 * np.mean(error > 1):.0f}%)"


def claims(found: dict[tuple[str, str], Outcome], noisy: Outcome, unrelated: Outcome) -> Iterator[Claim]:
    detailed = max(each.error.max() for (scene, _), each in found.items() if scene != "photographs")
    yield Claim("texture and particles: worst corner of any pair, px", detailed, TARGET)
    clean = Outcome(*map(np.concatenate, zip(*found.values(), strict=True)))
    for name, (error, sigma, valid) in (("SNR 10", clean), ("photographs at SNR 2", noisy)):
        yield Claim(f"{name}: valid frames more than 1 px off, %", 100 * np.mean(error[valid] > 1), 0.5)
        yield Claim(f"{name}: good frames called valid, %", 100 * valid[error <= 1].mean(), 90, at_least=True)
        covered = 100 * np.mean((error <= 2 * sigma)[valid])
        yield Claim(f"{name}: errors within 2 sigma, %", covered, 90, at_least=True)
        yield Claim(f"{name}: median of sigma over error", np.median((sigma / error)[valid]), 3)
    yield Claim("unrelated frames called valid, %", 100 * unrelated.valid.mean(), 0)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.turn_accuracy", description=__doc__)
    parser.add_argument("--backend", default="auto", choices=["auto", "cuda", "host"])
    parser.add_argument("--pairs", type=int, default=40, help="for each cell (default: %(default)s)")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()

    found, peers = {}, [] if arguments.no_peers else ["pystackreg"]
    if peers and not importlib.util.find_spec("pystackreg"):
        print(f"skipped {peers.pop()}: it is not installed", file=sys.stderr)
    with Arena("64 MiB", backend=arguments.backend) as pool:
        print(f"Back end {pool.backend}; {arguments.pairs} pairs of 256² a cell, at SNR 10.")
        print("The worst corner's median and largest error in pixels, and the share more than 1 px off.\n")
        print_row("Scene", "Motion", "`motion=`", *peers)
        print_row(*["---"] * (3 + len(peers)))
        for scene, names in SCENES.items():
            for seed, (name, (motion, ranges)) in enumerate(MOTIONS.items()):
                cases = list(turned_pairs(names, arguments.pairs, seed=seed, **ranges))
                found[scene, name] = ours(cases, motion, pool)
                theirs = ([stackreg(case.reference, case.frame, motion) for case in cases] for _ in peers)
                print_row(
                    scene, name, cell(found[scene, name].error), *(cell(errors(cases, x)) for x in theirs)
                )
        cases = list(turned_pairs(HELD_OUT, 2 * arguments.pairs, scales=(0.75, 1.35), snr=2))
        mixed = [TurnedPair(a.reference, b.frame, a.matrix) for a, b in itertools.pairwise(cases)]
        figures = list(claims(found, ours(cases, "similarity", pool), ours(mixed, "similarity", pool)))

    print()
    return print_claims(figures)


if __name__ == "__main__":
    sys.exit(main())
