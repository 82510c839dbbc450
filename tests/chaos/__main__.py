"""Run generations while workers, browsers, storage and the site fail, and judge by the site's log.

The seed fixes the jobs, the faults and the kind of request at which each fault strikes. Which
worker sends that request is up to the scheduler, so two runs with one seed still differ.
"""

import argparse
import functools
import signal
import sys

from tests.chaos.run import Options, run


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    for name in ("seed", "generations", "faults", "workers"):
        parser.add_argument(f"--{name}", type=int, help="default: %(default)s")
    parser.add_argument("--lease-ttl", type=float, help="in seconds; default: %(default)s")
    parser.add_argument("--blobs", choices=["s3", "folder"], help="default: %(default)s")
    parser.add_argument(
        "--without",
        choices=["watchdog", "lock", "recover", "budget", "refund"],
        help="take a safeguard out of the workers, to see the run fail",
    )
    parser.set_defaults(**vars(Options()))
    # As Ctrl-C does, so that the workers and servers are ended on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    breaches = run(Options(**vars(parser.parse_args())), functools.partial(print, flush=True))
    for breach in breaches:
        print(f"BREACH: {breach}")
    if not breaches:
        print(
            "No duplicate, crossed input, wrong file or sum, shared account, lost job or leftover."
        )
    return 1 if breaches else 0


if __name__ == "__main__":
    sys.exit(main())
