"""Memory follows the work at hand, and not the size of the store or what a file claims."""

import csv
import json

import pytest

from tests.support.memory import MB, run_capped
from tests.support.workbooks import write_workbook

pytestmark = pytest.mark.usefixtures("studio")


def enqueue(path):
    return run_capped("enqueue", "echo", "--profile", "studio", "--from", path)


def test_jobs_that_outweigh_the_memory_are_listed_and_exported(client, tmp_path):
    text, count, cap = "x" * 100_000, 1_500, 160 * MB
    client.enqueue_many("echo", [{"profile": "studio", "args": {"text": text}}] * count)
    out = tmp_path / "out"
    with out.open("w") as stream:
        listed = run_capped("job", "list", "--json", cap=cap, stdout=stream)
    assert listed.returncode == 0, listed.stderr
    jobs = json.loads(out.read_text())
    assert [job["id"] for job in jobs if job["args"] == {"text": text}] == [*range(count, 0, -1)]
    with out.open("w") as stream:
        exported = run_capped("job", "export", cap=cap, stdout=stream)
    assert exported.returncode == 0, exported.stderr
    with out.open(newline="") as stream:
        ids = [int(row["id"]) for row in csv.DictReader(stream) if row["args.text"] == text]
    assert ids == [*range(1, count + 1)]


def test_rows_that_share_one_long_text_are_refused_at_the_batch_limit(client, tmp_path):
    rows = ['<row><c t="s"><v>0</v></c></row>'] * 100_000
    strings = [f"<si><t>{'x' * 32_000}</t></si>"]
    outcome = enqueue(write_workbook(tmp_path / "jobs.xlsx", rows, strings=strings))
    assert outcome.returncode == 2, outcome.stderr
    assert "row 9828: The batch's arguments pass the limit of 300 MiB" in outcome.stderr
    assert client.jobs.list() == []


@pytest.mark.parametrize("shared", [False, True])
def test_one_huge_cell_is_called_large_and_not_damaged(tmp_path, shared):
    text = ["<t>", *["x" * MB] * 100, "</t>"]
    rows = ['<row r="2"><c t="inlineStr"><is>', *text, "</is></c></row>"]
    path = tmp_path / "jobs.xlsx"
    if shared:
        write_workbook(path, ['<row><c t="s"><v>0</v></c></row>'], strings=["<si>", *text, "</si>"])
    else:
        write_workbook(path, rows)
    outcome = enqueue(path)
    assert outcome.returncode == 2, outcome.stderr
    assert "is larger than 16 MiB" in outcome.stderr


def test_input_files_count_towards_the_batch_limit(cli, folder, monkeypatch):
    monkeypatch.setattr("leasewright.model.limits.BATCH_BYTES", 500)
    (folder / "jobs.csv").write_text("source\n" + "tasks.py\n" * 3)
    outcome = cli("enqueue copy --profile studio --from jobs.csv --file-column source")
    outcome.refused("row 4", "Split the batch")
