"""A few seeded stories on each database, and proof that the judge can say no."""

import os
import re
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

from tests.property import ways
from tests.property.stories import play, read, report, story_of
from tests.support.releases import source_or_skip

SEEDS = {"sqlite": (0, 1), "postgresql": (5, 30)}

# Each is the shortest form of a story that once ended in a breach.
FOUND = {
    "a key column that is only offered": """
        begin(key='taken'); send(options='unchecked'); send(way='many')
        edit(); send(format='jsonl')
    """,
    "the export of an edited row whose key is only offered": """
        begin(rows=2, key='taken'); send(format='jsonl'); send(options='unchecked', part=0)
        edit(); run(); export(); send(sheet='export', options='none')
    """,
    "the export of rows from a table and from a program": """
        begin(rows=2, key='kept'); send(part=0); send(way='many')
        export(); send(sheet='export', options='none')
    """,
    "a key that a program gave": "begin(key='job.key'); send(way='many'); send_elsewhere()",
    "the key of a job that was pruned": """
        begin(key='job.key'); send(); run(); prune(); send_elsewhere(format='jsonl')
    """,
    "an export before any worker has offered the task": """
        begin(); send(format='jsonl'); correct(); send(way='page')
        export(); send(sheet='export', options='none')
    """,
    "a workbook whose batch was pruned around a job in doubt": """
        begin(rows=3); send(format='xlsx'); run(payments=2, troubles=[(1, 'no answer')])
        cancel(); prune(); export(format='xlsx'); send(format='xlsx')
    """,
    "a job that was replaced": """
        begin(); send(); run(troubles=[(0, 'after')]); pay_again(); send_elsewhere()
    """,
    "one of two identical rows is edited": """
        begin(); add(twin=0); send(); edit(); catch_up(); send()
        sort(order=1); send(); send_elsewhere()
    """,
    "a job of another batch is replaced": """
        begin(); send_elsewhere(); send(); run(troubles=[(0, 'after')]); pay_again()
        catch_up(); send()
    """,
    "new bytes in the file of an edited row": """
        begin(key='job.key', pictures=True); send(); edit(); correct(cell='photo file'); send()
    """,
    "the export of a shared argument, to a batch that keeps extra columns": """
        begin(style='ink'); send(format='jsonl'); export(); send(way='page')
        send(sheet='export', options='none')
    """,
}


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    return source_or_skip(tmp_path_factory.mktemp("released"), "dc19290")


def test_no_story_ends_in_a_breach(postgres):
    counts = Counter()
    for db, seeds in SEEDS.items():
        for seed in seeds:
            outcome = play(story_of(seed), postgres if db == "postgresql" else None)
            assert not outcome.breaches, f"Seed {seed} on {db}:\n{report(outcome)}"
            counts += outcome.counts

    # Steps that do not apply are passed over, so make sure that each kind of thing did happen.
    wanted = [f"sent by {way}" for way in (*ways.OF_FILES, *ways.OF_ROWS)]
    wanted += [f"changed by {way}" for way in ("edit", "mend", "pay_again")]
    wanted += ["rows corrected", "rows sent again", "refusals", "jobs pruned", "restores"]
    wanted += ["rows made again"]
    assert [name for name in [*wanted, "payments", "files followed"] if not counts[name]] == []


@pytest.mark.parametrize("name", FOUND)
def test_what_it_has_found_stays_mended(name):
    outcome = play(read(textwrap.dedent(FOUND[name])))
    assert not outcome.breaches, report(outcome)


@pytest.mark.parametrize(
    ("story", "breach"),
    [
        (
            "begin(); send(way='many'); send(way='many')",
            "paid twice: job 2 paid for .*fox1.*, and job 1 for",
        ),
        (
            "begin(key='taken'); send(); send(options='route')",
            "wrong values: job 1 paid for [^_]*, and the sheet showed .*order_no=0001",
        ),
    ],
    ids=["a program that runs twice", "a key column that is forgotten"],
)
def test_the_ledger_shows_a_fault_of_the_last_release(story, breach, released_source, tmp_path):
    (written := tmp_path / "story.txt").write_text(story)

    played = subprocess.run(
        [sys.executable, "-m", "tests.property", "--play", written],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONPATH": str(released_source)},
        capture_output=True,
        text=True,
    )

    assert re.search(f"^BREACH {breach}", played.stdout, re.M), played.stdout + played.stderr
    assert played.returncode == 1
    assert not play(read(story)).breaches
