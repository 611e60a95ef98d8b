"""Print the accuracy table: our methods beside scikit-image and OpenCV, on the same pairs of crops."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from arena import Arena, Tracker, register
from benchmarks.pairs import CONDITIONS, HELD_OUT, TUNING, Pair, pairs
from benchmarks.synthetic import SCENES, bleaching, drawn, volume

METHODS = ("precise", "fast", "phase")
# For "precise": the 95th percentile of the error in pixels, and the share that may be more than 1 px off.
TARGETS = {
    "clean": (0.015, 0.0),
    "SNR 10": (0.05, 0.005),
    "SNR 2": (0.25, 0.015),
    "blurred": (0.15, 0.01),
    "fixed pattern": (0.15, 0.01),
    "volumes": (0.03, 0.0),
}
PAIRS_A_VOLUME = 8
PAIRS_A_MOVIE = 48
AGREEING = ("clean", "SNR 10", "blurred", "fixed pattern")  # SNR 10 and better


@dataclass(frozen=True)
class Outcome:
    """One method on one condition's pairs. The peers have no `sigma` and `valid`."""

    shift: np.ndarray
    error: np.ndarray
    sigma: np.ndarray | None = None
    valid: np.ndarray | None = None

    def __str__(self) -> str:
        if np.isnan(self.shift).all():
            return ""
        return f"{np.percentile(self.error, 95):.3f} ({100 * np.mean(self.error > 1):.1f}%)"


Outcomes = dict[str, Outcome]


@dataclass(frozen=True)
class Claim:
    """A figure that must not exceed `bound`, or with `at_least` not fall below it."""

    what: str
    value: float
    bound: float
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.bound if self.at_least else self.value <= self.bound


def outcome(cases: Sequence[Pair], shifts: Sequence, *judgement: np.ndarray) -> Outcome:
    shifts = np.array(shifts, float)
    error = np.linalg.norm(shifts - [case.shift for case in cases], axis=1)
    return Outcome(shifts, np.nan_to_num(error, nan=1e9), *judgement)


def ours(cases: Sequence[Pair], method: str, pool: Arena) -> Outcome:
    found = [register(case.reference, case.frame, method=method, arena=pool) for case in cases]
    sigma, valid = np.array([each.sigma for each in found]), np.array([each.valid for each in found])
    return outcome(cases, [each.shift for each in found], sigma, valid)


def theirs(cases: Sequence[Pair], peer: str, estimate: Callable) -> Outcome:
    unable = cases[0].frame.ndim > 2 and peer.startswith("OpenCV")
    return outcome(cases, [np.nan * c.shift if unable else estimate(c.reference, c.frame) for c in cases])


def peers() -> dict[str, Callable[[np.ndarray, np.ndarray], Sequence[float]]]:
    """Each gives our sign convention. OpenCV's shift is (x, y), from the first image to the second."""
    import cv2
    from skimage.registration import phase_cross_correlation

    def windowed(frame: np.ndarray, reference: np.ndarray) -> tuple:
        window = cv2.createHanningWindow(frame.shape[::-1], cv2.CV_32F)
        return cv2.phaseCorrelate(frame - frame.mean(), reference - reference.mean(), window)[0]

    found = {
        "scikit-image, 1/100 px": lambda a, b: phase_cross_correlation(a, b, upsample_factor=100)[0],
        "OpenCV `phaseCorrelate`, Hann window": lambda a, b: windowed(b, a)[::-1],
    }
    if hasattr(cv2, "phaseCorrelateIterative"):
        found["OpenCV `phaseCorrelateIterative`"] = lambda a, b: cv2.phaseCorrelateIterative(
            b.copy(), a.copy()
        )[::-1]
    return found


def claims(precise: Outcomes) -> Iterator[Claim]:
    for name, (percentile, failing) in TARGETS.items():
        yield Claim(f"{name}: 95th percentile, px", np.percentile(precise[name].error, 95), percentile)
        yield Claim(f"{name}: more than 1 px off, %", 100 * np.mean(precise[name].error > 1), 100 * failing)
    trusted = np.concatenate([each.error[each.valid] for each in precise.values()])
    yield Claim("valid frames more than 1 px off, %", 100 * np.mean(trusted > 1), 0.05)
    kept = np.concatenate([precise[name].valid[precise[name].error <= 1] for name in TARGETS])
    yield Claim("good frames called valid, down to SNR 2, %", 100 * kept.mean(), 99, at_least=True)
    for name in SCENES:
        kept = precise[name].valid[precise[name].error <= 1]
        yield Claim(f"{name}: good frames called valid, %", 100 * kept.mean(), 99, at_least=True)
    for name in ("SNR 10", "SNR 2"):
        error, sigma = precise[name].error, precise[name].sigma
        covered = 100 * np.mean(error <= 2 * sigma + 0.01)
        yield Claim(f"{name}: errors within 2 sigma + 0.01 px, %", covered, 90, at_least=True)
        yield Claim(f"{name}: median sigma over median error", np.median(sigma) / np.median(error), 3)


def tracking(movies: int, seed: int, pool: Arena) -> Iterator[Claim]:
    rng, errors, valid = np.random.default_rng(seed), [], []
    for frames, shifts in (bleaching(rng) for _ in range(movies)):
        with Tracker(frames[0], arena=pool) as tracker:
            found, shown = tracker.measure(frames), frames.any((1, 2))
        errors.append(np.linalg.norm(found.shift - shifts, axis=1)[shown])
        valid.append(found.valid == shown)
    yield Claim("bleaching movies: largest error of `Tracker`, px", np.max(errors), 0.3)
    yield Claim("bleaching movies: frames judged rightly, %", 100 * np.mean(valid), 99, at_least=True)


def misled(method: str, still: Outcome) -> Claim:
    share = 100 * np.mean(still.error[still.valid] > 1)
    return Claim(f'`"{method}"`, still structure: valid frames more than 1 px off, %', share, 1)


def disagreement(first: Outcomes, second: Outcomes) -> float:
    """The largest difference along an axis, over the frames that either calls valid."""
    return max(
        abs(first[name].shift - second[name].shift)[first[name].valid | second[name].valid].max(initial=0)
        for name in AGREEING
    )


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_claims(figures: Sequence[Claim]) -> int:
    """Gives the exit status."""
    print_row("Figure", "Measured", "Target")
    print_row(*["---"] * 3)
    for claim in figures:
        target = f"{'at least' if claim.at_least else 'at most'} {claim.bound:g}"
        print_row(claim.what, f"{claim.value:.3g}", f"{target}, {'met' if claim.met else '**missed**'}")
    return int(not all(claim.met for claim in figures))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--backend", default="auto", choices=["auto", "cuda", "host"])
    parser.add_argument("--pairs", type=int, default=480, help="for each condition (default: %(default)s)")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--tuning", action="store_true", help="use the pairs that are meant for tuning")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()

    names, seed = (TUNING, 1) if arguments.tuning else (HELD_OUT, 0)
    cases = {condition.name: list(pairs(names, condition, arguments.pairs)) for condition in CONDITIONS}
    cases |= {name: list(drawn(scene, arguments.pairs, seed)) for name, scene in SCENES.items()}
    cases["volumes"] = list(drawn(volume, -(-arguments.pairs // PAIRS_A_VOLUME), seed))
    with Arena("64 MiB", backend=arguments.backend) as pool, Arena("64 MiB", backend="host") as host:
        print(f"Back end {pool.backend}; {arguments.pairs} pairs a cell, from {', '.join(names)}.")
        print("95th percentile of the error in pixels, and in brackets the share more than 1 px off.\n")
        print_row("Method", *cases)
        print_row(*["---"] * (len(cases) + 1))
        figures = []
        for method in arguments.methods:
            found = {name: ours(each, method, pool) for name, each in cases.items()}
            print_row(f'`"{method}"`', *found.values())
            figures += claims(found) if method == "precise" else []
            figures.append(misled(method, found["still structure"]))
            if pool.backend != "host":
                on_host = {name: ours(cases[name], method, host) for name in AGREEING}
                figures.append(
                    Claim(f'`"{method}"`: back ends differ by, px', disagreement(found, on_host), 0.01)
                )
        figures += tracking(-(-arguments.pairs // PAIRS_A_MOVIE), seed, pool)
    for peer, estimate in ({} if arguments.no_peers else peers()).items():
        print_row(peer, *(theirs(each, peer, estimate) for each in cases.values()))

    print()
    return print_claims(figures)


if __name__ == "__main__":
    sys.exit(main())
