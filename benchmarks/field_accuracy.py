"""Print the accuracy of fields beside OpenPIV and scikit-image's optical flow, on the same pairs."""

import argparse
import sys
from collections.abc import Iterator

import numpy as np

from arena import Arena, register_field
from benchmarks import flows
from benchmarks.accuracy import Claim, print_claims, print_row

SHAPE, WINDOW = (512, 512), 32
SCENES = {"particles": flows.particles, "texture": flows.texture}
PATCH = slice(190, 310), slice(150, 290)
# The best of several settings for this field.
OPTICAL_FLOW = {"radius": 15, "gaussian": True}


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def errors_by_method(pairs: list[flows.Pair], pool: Arena) -> dict[str, np.ndarray]:
    field = register_field(*([pair[k] for pair in pairs] for k in (0, 1)), window=WINDOW, arena=pool)
    flow = [flows.optical_flow(pair, field.centres, **OPTICAL_FLOW) for pair in pairs]
    found = {
        "`register_field`": pairs[0].errors(field.centres, field.shift),
        "scikit-image's `optical_flow_ilk`": pairs[0].errors(field.centres, np.array(flow)),
    }
    try:
        found["OpenPIV, four passes"] = np.array([pair.errors(*flows.openpiv(pair)) for pair in pairs])
    except ImportError as error:
        print(f"skipped OpenPIV: {error}", file=sys.stderr)
    return found


def patch_claims(name: str, pairs: list[flows.Pair], pool: Arena) -> Iterator[Claim]:
    """A part of each frame is replaced by that of another scene of the same kind."""
    frames = np.array([pair.frame for pair in pairs])
    frames[:, *PATCH] = SCENES[name](SHAPE, pairs[0].flow, seed=len(pairs)).frame[PATCH]
    field = register_field([pair.reference for pair in pairs], frames, window=WINDOW, arena=pool)
    errors = pairs[0].errors(field.centres, field.shift)
    yield Claim(f"{name} with a patch: the worst valid shift, px", errors[field.valid].max(), 1)
    yield Claim(f"{name} with a patch: valid shifts, %", 100 * field.valid.mean(), 85, at_least=True)
    yield Claim(f"{name} with a patch: shifts that are not finite", np.sum(~np.isfinite(errors)), 0)
    covered = 100 * np.mean((errors <= 2 * field.sigma)[field.valid])
    yield Claim(f"{name} with a patch: valid errors within 2 sigma, %", covered, 90, at_least=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field_accuracy", description=__doc__)
    parser.add_argument("--backend", default="auto", choices=["auto", "cuda", "host"])
    parser.add_argument("--pairs", type=int, default=4, help="for each scene (default: %(default)s)")
    arguments = parser.parse_args()

    columns, figures = {}, []
    with Arena("256 MiB", backend=arguments.backend) as pool:
        print(
            f"Back end {pool.backend}; {arguments.pairs} pairs a cell. RMS error in pixels, and in brackets"
        )
        print("that without the outermost windows.\n")
        for name, scene in SCENES.items():
            pairs = [scene(SHAPE, flows.vortices(), seed=seed) for seed in range(arguments.pairs)]
            columns[name] = errors_by_method(pairs, pool)
            ours, *theirs = map(rms, columns[name].values())
            figures += (
                Claim(f"{name}: RMS error, px", ours, round(min(theirs), 3)),
                *patch_claims(name, pairs, pool),
            )
    print_row("Method", *columns)
    print_row(*["---"] * (len(columns) + 1))
    for method in columns[name]:
        errors = (column[method] for column in columns.values())
        print_row(method, *(f"{rms(each):.3f} ({rms(each[:, 1:-1, 1:-1]):.3f})" for each in errors))
    print()
    return print_claims(figures)


if __name__ == "__main__":
    sys.exit(main())
