"""Run real workers on a virtual clock against a model site, under seeded faults."""

import argparse
import functools
import gc
import math
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.report import failure, summary
from tests.simulation.run import FAULTS_PER_SEED, simulate
from tests.simulation.source import GUARDS


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("--faults", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="the first one; default: %(default)s")
    parser.add_argument("--processes", type=int, default=os.cpu_count(), help="default: all cores")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one seed's trace")
    parser.add_argument("--without", choices=GUARDS, help="take a guard out, to see it fail")
    parser.add_argument("--defaults", action="store_true", help="the tasks set no option")
    options = parser.parse_args()
    if options.faults < 1 or options.processes < 1:
        parser.error("--faults and --processes must be 1 or more")
    # The collector would otherwise walk every imported module, again and again.
    gc.freeze()
    gc.set_threshold(20_000)
    run = functools.partial(_run, options.without, options.defaults)
    report = functools.partial(failure, without=options.without, defaults=options.defaults)

    if options.replay is not None:
        outcome = run(options.replay, trace=True)
        print(*outcome.trace, sep="\n")
        print(report(outcome) if outcome.breaches else "No breach.")
        return 1 if outcome.breaches else 0

    started, faults, totals = time.monotonic(), Counter(), Counter()
    seeds = range(options.seed, options.seed + math.ceil(options.faults / FAULTS_PER_SEED))
    with ProcessPoolExecutor(options.processes) as pool:
        for outcome in pool.map(run, seeds):
            faults += outcome.faults
            totals += outcome.totals
            if outcome.breaches:
                totals["failed"] += 1
                print(report(outcome), flush=True)
    print(summary(seeds, faults, totals, time.monotonic() - started))
    return 1 if totals["failed"] else 0


def _run(without, defaults, seed, trace=False):
    outcome = simulate(seed, without=without, defaults=defaults)
    return outcome if trace else outcome._replace(trace=[])


if __name__ == "__main__":
    sys.exit(main())
