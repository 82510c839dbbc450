"""`python -m benchmarks [NAME...]`."""

import argparse
import signal
import sys
import time
import traceback
from importlib import import_module

from benchmarks import figures
from benchmarks.bench import Bench
from benchmarks.program import ROOT

# The last five measure no wall time, so they do not need a quiet machine.
ROWS = (
    "no_ops",
    "latency",
    "backlog",
    "lanes",
    "budgets",
    "growth",
    "sheet",
    "counts",
    "pages",
    "start_up",
    "batches",
    "chains",
    "scaling",
    "handover",
    "generations_12",
    "generations_120",
    "slots",
    "page_jobs",
    "tunnel",
    "agents",
    "fairness",
    "polling",
    "idle",
    "waiting",
    "memory",
    "threads",
)


def main(argv=None, folder=ROOT / "benchmarks"):
    options = _parse(argv)
    results = folder / ("results-quick.json" if options.quick else "results.json")
    names = [name for name in ROWS if name in options.names or not options.names]
    if options.list:
        for name in names:
            print(f"{name:16} {_row(name).SECONDS:4} s  {_row(name).__doc__.splitlines()[0]}")
        return 0
    failed = [] if options.report else _measure(names, options.quick, results)
    found, settings = figures.load(results, [name for name in names if name not in failed])
    if found:
        print(
            figures.table(found, not options.no_targets),
            *(f"Measured on {each}." for each in settings),
            sep="\n\n",
        )
    if options.quick:
        print("\nThese are tiny sizes, run once: the figures mean nothing.")
    elif options.report and any(figure.charted for figure in found):
        import_module("benchmarks.chart").draw(found, chart := folder / "results.png")
        print(f"Drew {chart}", file=sys.stderr)
    if failed or not found:
        print(f"No figures for: {', '.join(failed or names)}.", file=sys.stderr)
        return 1
    return 0


def _parse(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help="rows to run; by default, all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, once, to test the code")
    parser.add_argument("--list", action="store_true", help="name the rows, and their rough cost")
    parser.add_argument(
        "--report", action="store_true", help="print the stored table, and draw the chart"
    )
    parser.add_argument(
        "--no-targets", action="store_true", help="leave the targets out of the table"
    )
    options = parser.parse_args(argv)
    if unknown := [name for name in options.names if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}. The rows are: {', '.join(ROWS)}")
    return options


def _row(name):
    return import_module(f"benchmarks.rows.{name}")


def _measure(names, quick, results):
    """Store each row as it ends, and return those that failed."""
    failed = []
    with Bench(quick) as bench:
        for name in names:
            print(f"{name} ... ", end="", file=sys.stderr, flush=True)
            started = time.monotonic()
            try:
                figures.save(results, name, list(_row(name).measure(bench)), bench.setting)
            except Exception:
                traceback.print_exc()
                failed.append(name)
            print(f"{time.monotonic() - started:.0f} s", file=sys.stderr)
    return failed


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
