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


def known_rows() -> dict[str, Callable[[], Iterable[Result]]]:
    rows = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name not in ("__main__", "baseline"):  # the baseline needs its peers to import
            rows.update(getattr(importlib.import_module(f"benchmarks.speed.{module.name}"), "ROWS", {}))
    return rows


def main() -> int:
    rows = known_rows()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)} (default: all)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the ratios")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in rows]:
        parser.error(f"no row is called {', '.join(unknown)}; choose from {', '.join(rows)}")

    machine = hardware()
    print(f"{machine}\n\n{report.header()}", flush=True)
    results, failed = [], False
    for name in arguments.rows or rows:
        try:
            for result in rows[name]():
                print(report.row(result), flush=True)
                results.append(result)
        except (ImportError, BackendUnavailable) as error:
            print(f"skipped {name}: {error}", file=sys.stderr)
        except Exception:
            traceback.print_exc()
            failed = True
    if arguments.plot and results:
        report.plot(results, machine, arguments.plot)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
