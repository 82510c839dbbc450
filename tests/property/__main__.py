"""Play seeded stories of what a user does to a batch, and judge them by the site's ledger."""

import argparse
import contextlib
import logging
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.property.stories import KINDS, STEPS, play, read, report, shorten, story_of
from tests.property.ways import OF_FILES, OF_ROWS
from tests.support.postgres import Postgres
from tests.support.releases import source_of


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.property", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("--stories", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="the first one; default: %(default)s")
    parser.add_argument("--steps", type=int, default=STEPS, help="in each; default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS, metavar="STEP")
    parser.add_argument("--way", choices=[*OF_FILES, *OF_ROWS], help="send in this way alone")
    parser.add_argument("--postgresql", action="store_true", help="in place of SQLite")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one story's trace")
    parser.add_argument("--play", type=Path, metavar="FILE", help="the same for a written story")
    parser.add_argument(
        "--shorten",
        nargs="?",
        const="",
        metavar="BREACH",
        help="with either: cut it down to the steps that its first breach needs, or this one",
    )
    on_release = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for each in (parser, on_release):
        each.add_argument("--commit", help="test the product as it was at this commit")
    options = parser.parse_args()
    if options.commit:
        return _at_commit(options.commit, on_release.parse_known_args()[1])
    logging.disable(logging.CRITICAL)  # Jobs fail here on purpose.
    with Postgres() if options.postgresql else contextlib.nullcontext() as postgres:
        if options.play:
            return _replay(read(options.play.read_text()), options.shorten, postgres)
        if options.replay is not None:
            story = story_of(options.replay, options.steps, options.only, options.way)
            return _replay(story, options.shorten, postgres)
        return _hunt(options, postgres)


def _at_commit(commit, words):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"PYTHONPATH": str(source_of(Path(folder), commit))}
        return subprocess.call([sys.executable, "-m", "tests.property", *words], env=env)


def _replay(story, kind, postgres):
    outcome = play(story, postgres)
    if outcome.breaches and kind is not None:
        outcome = play(shorten(story, kind or outcome.kinds[0], postgres), postgres)
    print(report(outcome))
    return 1 if outcome.breaches else 0


def _hunt(options, postgres):
    counts, failed = Counter(), 0
    for seed in range(options.seed, options.seed + options.stories):
        outcome = play(story_of(seed, options.steps, options.only, options.way), postgres)
        counts += outcome.counts
        failed += bool(outcome.breaches)
        for breach in outcome.breaches:
            print(f"Seed {seed}: {breach}", flush=True)
    print(", ".join(f"{name}: {number:,}" for name, number in sorted(counts.items())))
    print(f"{failed:,} of {options.stories:,} stories ended in a breach.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
