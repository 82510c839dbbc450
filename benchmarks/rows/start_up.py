"""Help, completion and two commands, each beside importing the libraries that it needs."""

import json
import os
import subprocess
import sys
import time
from functools import partial

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.program import ROOT
from benchmarks.store import Store

SECONDS = 60
BESIDE_TYPER = Target("at most 1.5 times", "ratio", at_most=1.5)
# What the installed command runs.
_MAIN = "import sys; from leasewright.cli import main; sys.exit(main())"
_JOBS = 100


def measure(bench):
    runs = bench.size(11, 1)
    ours = _filled(bench)
    typer = partial(_seconds, ours, "import typer", "", "")
    for work, words, variables, shown in [
        ("`--version`", "--version", {}, "leasewright "),
        ("`--help`", "--help", {}, "enqueue"),
        ("Completing a command", "", _completing("job re"), "resolve"),
        ("Completing an option", "", _completing("job list --st"), "--state"),
    ]:
        command = partial(_seconds, ours | variables, _MAIN, words, shown)
        times = _warmed(bench, runs, ours=command, theirs=typer)
        yield Figure(work, "s", times["ours"], "`import typer`", times["theirs"], BESIDE_TYPER)
    libraries = partial(_seconds, ours, "import sqlalchemy, typer", "", "")
    for work, words, shown in [
        ("`job list`", "job list", f"\n{_JOBS} "),
        ("`enqueue`", "enqueue no_op --profile p --arg number=1", "1"),
    ]:
        command = partial(_seconds, ours, _MAIN, words, shown)
        times = _warmed(bench, runs, ours=command, theirs=libraries)
        yield Figure(work, "s", times["ours"], "`import sqlalchemy, typer`", times["theirs"])


def _filled(bench):
    """The variables for a SQLite store with some jobs."""
    store = Store(bench)
    # Among Python's own is the one that forbids bytecode, which an installed package has.
    dropped = ("LEASEWRIGHT_", "PYTHON")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    variables |= store.variables() | {"PYTHONPATH": str(ROOT / "src")}
    rows = (json.dumps({"args": {"number": number}}) for number in range(_JOBS))
    (file := store.folder / "jobs.jsonl").write_text("\n".join(rows))
    for words in (["profile", "add", "p"], ["enqueue", "no_op", "--profile", "p", "--from", file]):
        command = [sys.executable, "-c", _MAIN, *words]
        subprocess.run(command, env=variables, check=True, capture_output=True)
    return variables


def _completing(words):
    asking = {"_LEASEWRIGHT_COMPLETE": "complete_bash", "COMP_WORDS": f"leasewright {words}"}
    return asking | {"COMP_CWORD": str(len(words.split()))}


def _warmed(bench, runs, **sides):
    """Each side runs once beforehand, which leaves its bytecode compiled."""
    for side in sides.values():
        side()
    return bench.paired(runs=runs, **sides)


def _seconds(variables, code, words, shown):
    command, started = [sys.executable, "-c", code, *words.split()], time.perf_counter()
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    check(not done.returncode and shown in done.stdout, f"It printed: {done.stdout}{done.stderr}")
    return seconds
