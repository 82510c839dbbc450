import csv
import io
import json

import pytest

from leasewright.client.jobs import filters
from leasewright.store.views import paging

pytestmark = pytest.mark.usefixtures("each_client")


@pytest.mark.parametrize(
    ("limit", "value"), [((filters, "_PAGE_JOBS"), 3), ((paging, "PAGE_BYTES"), 30)]
)
def test_pages_join_into_one_list_and_one_table(cli, each_client, monkeypatch, limit, value):
    monkeypatch.setattr(*limit, value)
    monkeypatch.setattr(filters, "_PAGE_IDS", 2)
    each_client.profiles.add("studio")
    args = [{"oldest": "é\n"}, *({"n": n} for n in range(6)), {"newest": [1]}]
    ids = each_client.enqueue_many("echo", [{"profile": "studio", "args": each} for each in args])
    each_client.jobs.cancel(ids[3])

    listed = cli("job list --json")
    assert [job["args"] for job in listed.json] == args[::-1]
    assert listed.out == json.dumps(listed.json, indent=2) + "\n"
    some = cli(f"job list --json --state queued --limit 5 --before {ids[7]}").json
    assert [job["id"] for job in some] == [ids[at] for at in (6, 5, 4, 2, 1)]
    assert cli("job list --json --state failed").out == "[]\n"

    exported = cli("job export").out
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert [int(row["id"]) for row in rows] == ids
    assert [row["args.n"] for row in rows] == ["", *"012345", ""]
    assert (rows[0]["args.oldest"], rows[-1]["args.newest"]) == ("é\n", "[1]")
    assert cli("job export", *ids, ids[0]).out == exported


def test_a_filter_that_names_nothing_is_refused(cli, each_client, folder):
    each_client.profiles.add("studio")
    each_client.enqueue("echo", profile="studio")
    (folder / "results.csv").write_text("yesterday's")
    for command in ("job list", "job list --json", "job export", "job export --to results.csv"):
        cli(f"{command} --reason timeuot").refused("'timeuot' is not a reason", "timeout")
        cli(f"{command} --profile Studoi").refused("no profile 'Studoi'", "Did you mean studio?")
        cli(f"{command} --account studoi").refused("no account 'studoi'")
        cli(f"{command} --task ecko").refused("No job has the task 'ecko'")
    assert (folder / "results.csv").read_text() == "yesterday's"


def test_a_filter_may_name_what_has_no_jobs_or_has_only_jobs(cli, each_client):
    each_client.profiles.add("idle", account="spare")
    each_client.profiles.add("gone")
    cli("worker tasks.py --drain")
    job = each_client.enqueue("unheard_of", profile="gone")
    each_client.jobs.cancel(job.id)
    each_client.profiles.remove("gone")
    for wanted in ("--profile idle", "--account spare", "--task echo", "--reason needs_decision"):
        assert cli(f"job list --json {wanted}").json == []
    for wanted in ("--profile gone", "--account gone", "--task unheard_of"):
        assert [each["id"] for each in cli(f"job list --json {wanted}").json] == [job.id]
