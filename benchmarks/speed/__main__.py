"""Print the speed table: the library and its peers, timed in one run."""

import argparse
import importlib
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

from arena import BackendUnavailable
from benchmarks.speed import report
from benchmarks.speed.harness import Result, hardware

Rows = dict[str, Callable[[], Iterable[Result | str]]]

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"


def known_rows() -> Rows:
    rows = {}
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for name in sorted(names, key=lambda name: name != "registration"):
        if name not in ("__main__", "baseline"):  # the baseline needs its peers to import
            rows.update(getattr(importlib.import_module(f"benchmarks.speed.{name}"), "ROWS", {}))
    return rows


def measure(rows: Rows, save: Path | None) -> tuple[report.Run, bool]:
    """The run, printed and saved as it goes, and whether a row failed."""
    run, failed = report.Run(hardware()), False
    print(run.hardware, "", report.line(report.COLUMNS), sep="\n", flush=True)
    for name, row in rows.items():
        try:
            for found in row():
                (run.remarks if isinstance(found, str) else run.results).append(found)
                print(found if isinstance(found, str) else report.line(report.cells(found)), flush=True)
        except (ImportError, BackendUnavailable) as error:
            print(f"skipped {name}: {error}", file=sys.stderr)
        except Exception:
            traceback.print_exc()
            failed = True
        if save:
            run.save(save)
    return run, failed


def main() -> int:
    rows = known_rows()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)} (default: all)")
    parser.add_argument("--docs", action="store_true", help=f"put the table and its plot in docs/{PAGE.name}")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the results as JSON")
    parser.add_argument("--load", type=Path, metavar="FILE", help="use saved results, and measure nothing")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in rows]:
        parser.error(f"no row is called {', '.join(unknown)}; choose from {', '.join(rows)}")

    if arguments.load:
        run, failed = report.Run.load(arguments.load), False
        print(run.markdown())
    else:
        run, failed = measure({name: rows[name] for name in arguments.rows or rows}, arguments.save)
    if arguments.docs and run.results and not failed:
        run.update(PAGE)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
