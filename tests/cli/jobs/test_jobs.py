import csv
import io
import re
from pathlib import Path

import pytest

from leasewright import App, Fail, Flow
from tests.support.stores import drain

pytestmark = pytest.mark.usefixtures("studio")


def test_enqueue_prints_only_the_id_and_keeps_every_option(cli, folder):
    (folder / "a.png").write_bytes(b"a")
    words = (
        "enqueue any --account studio --arg n=007 --arg q=a=b --file one=a.png --file many=a.png "
        "--file many=tasks.py --region US --key k --priority -3 --at 2999-01-01T00:00Z --args"
    )
    assert cli(words, '{"sizes": [1]}') == (0, "1\n", "")
    assert cli(words, '{"sizes": [1]}') == (0, "1\n", "")
    cli(words, '{"sizes": [2]}').refused("belongs to job 1")
    (job,) = cli("job list --json").json
    assert job["args"] == {"n": "007", "q": "a=b", "sizes": [1]}
    assert job["files"] == {"one": "a.png", "many": ["a.png", "tasks.py"]}
    assert (job["region"], job["priority"], job["run_at"]) == ("US", -3, "2999-01-01T00:00:00Z")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "--profile, --account or --tag"),
        ("--profile nobody", "nobody"),
        ("--profile studio --tag t", "exactly one"),
        ("--profile studio --arg text", "NAME=TEXT"),
        ("--profile studio --arg a=1 --arg a=2", "twice"),
        ("--profile studio --args [1]", "JSON object"),
        ("--profile studio --args {a:1}", "not valid JSON"),
        ("--profile studio --args " + "[" * 5000, "nested"),
        ("--profile studio --file f=absent.png", "absent.png"),
        ("--profile studio --at soon", "ISO 8601"),
        ("--profile studio --arg text=a --arg times=x --app tasks.py", "times"),
        ("--profile studio --app absent.py", "absent.py"),
        ("--profile studio --skip-sent", "--from"),
        ("--profile studio --wait --timeout soon", "--timeout"),
        ("--from absent.csv", "absent.csv"),
        ("--from absent.jsonl", "absent.jsonl"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_enqueues_nothing(cli, client, words, message):
    cli(f"enqueue echo {words}").refused(message)
    assert client.jobs.list() == []


def test_a_batch_is_rehearsed_sent_and_skipped(cli, client, folder):
    (folder / "rows.csv").write_text("Profile,Text\nstudio,a\nstudio,b\n")
    rehearsal = cli("enqueue echo --from rows.csv --dry-run")
    assert 'row 3  new  studio   text="b"' in rehearsal.out
    assert client.jobs.list() == []
    assert cli("enqueue echo --from rows.csv") == (0, "1\n2\n", "")
    (folder / "rows.csv").write_text("profile,text\nstudio,c\nstudio,a\n")
    rows = cli("enqueue echo --from rows.csv --skip-sent --dry-run --json").json
    assert [(row["id"], row["new"]) for row in rows] == [(None, True), (1, False)]
    again = cli("enqueue echo --from rows.csv --skip-sent")
    assert again == (0, "3\n1\n", "Enqueued 1 job, skipping 1 row already sent.\n")


def test_a_cut_list_says_so_and_json_is_whole(cli, client):
    client.enqueue_many("echo", [{"profile": "studio"}] * 120)
    table = cli("job list")
    assert len(table.out.splitlines()) == 51
    assert "--before 71" in table.err
    assert len(cli("job list --json").json) == 120
    assert [job["id"] for job in cli("job list --json --limit 2 --before 71").json] == [70, 69]
    assert cli("job list --json --state failed").json == []


def test_run_wait_fetch_and_export(cli, folder):
    (folder / "狐.txt").write_text("fox")
    cli("enqueue copy --profile studio --file source=狐.txt")
    cli("enqueue echo --profile studio --arg text==1+1")
    cli("enqueue refuse --profile studio --arg why=no")
    late = cli("job wait 1 --timeout 0")
    assert late.code == 4
    assert "a worker that knows the task copy" in late.err
    assert cli("job fetch 1 --to out").code == 1

    assert cli("worker tasks.py --drain").code == 0
    assert [job["id"] for job in cli("job wait 2 1 --json").json] == [2, 1]
    assert cli("job wait 1 3").code == 1
    cli("job fetch 1 99 --to out").refused("no job 99")
    assert cli("job fetch 1 2 --to out")[:2] == (0, f"{Path('out/1/狐.txt')}\n")
    assert (folder / "out/1/狐.txt").read_text() == "fox"

    rows = list(csv.DictReader(io.StringIO(cli("job export --state succeeded").out)))
    assert [(row["artifacts"], row["result"]) for row in rows] == [("狐.txt", ""), ("", "'=1+1")]
    assert cli("job export 3 --to out.csv").err == "Wrote 1 job to out.csv.\n"

    assert cli("audit").out.endswith(": no breaches.\n")
    cli("prune --older-than 30").refused("30d")
    assert cli("prune --older-than 30d --json").json["jobs"] == 0
    assert "3 jobs" in cli("prune --older-than 0s").out


def test_audit_fails_on_a_breach(cli, client):
    job = client.enqueue("order", profile="studio")
    for _ in range(2):
        client._connection.db.write(lambda tx: tx.emit("intent", job.id))
    outcome = cli("audit")
    assert outcome.code == 1
    assert "second_submit" in outcome.out


def test_cancel_and_retry_take_all_or_none(cli, client):
    def states():
        return [job.state for job in client.jobs.list()]

    client.enqueue_many("echo", [{"profile": "studio"}] * 2)
    cli("job cancel 1 99").refused("no job 99")
    assert states() == ["queued", "queued"]
    assert cli("job cancel 1 2 2").out == "Job 1 is cancelled.\nJob 2 is cancelled.\n"
    cli("job retry 1 99").refused("no job 99")
    assert cli("job retry 2").code == 0
    assert states() == ["queued", "cancelled"]


def test_show_tells_the_story_and_folds_polls(cli):
    cli("enqueue order --profile studio --arg polls=5")
    cli("profile pause studio")
    assert "blocked (paused)" in cli("job show 1").out
    cli("profile resume studio")
    cli("worker tasks.py --drain --name night-shift")
    shown = cli("job show 1").out
    story = (
        r"lease on studio held by night-shift, token \d.*configure, attempt 1.*"
        r"lock create taken, waited \d.*intent stored.*receipt stored: receipt-1.*"
        r"lock create released at the receipt, held \d.*[45] polls, not ready.*succeeded"
    )
    assert re.search(story, shown, re.DOTALL), shown
    assert shown.count("poll") <= 4


def test_show_gives_the_evidence_of_a_failure(cli, site):
    cli(f"enqueue browse --profile studio --arg url={site.url}/login")
    cli("worker tasks.py --drain")
    shown = cli("job show 1").out
    assert re.search(rf"Boundary +task\n.*URL +{site.url}/login\n", shown, re.DOTALL)
    assert 'raise RuntimeError("no such button")' in shown
    screenshot = re.search("Screenshot +(.+)", shown)[1]
    assert Path(screenshot).read_bytes().startswith(b"\x89PNG")
    assert cli("job show 1 --json").json["screenshot"] == screenshot


async def test_a_receipt_that_a_person_gave_can_be_replaced_and_no_other(cli, client, studio):
    app = App()

    @app.task(name="order", settle=0)
    class Order(Flow):
        answers: bool = False

        async def submit(self):
            if not self.answers:
                raise ConnectionError
            return "from the site"

        async def collect(self, receipt):
            if receipt != "R101":
                raise Fail("There is no such order.")

    doubted = client.enqueue("order", profile="studio")
    answered = client.enqueue("order", {"answers": True}, profile="studio")
    await drain(app)
    for empty in (["--receipt-json", "{}"], ["--receipt-json", "[]"], ["--receipt", " "]):
        cli(f"job resolve {doubted.id}", *empty).refused("is no receipt")
    assert cli(f"job resolve {doubted.id} --receipt R1O1").code == 0
    await drain(app)
    assert "--replace" in cli(f"job resolve {doubted.id} --receipt R101").err
    assert cli(f"job resolve {doubted.id} --receipt R101 --replace").code == 0
    assert cli(f"job resolve {answered.id} --receipt R101 --replace").code != 0
    await drain(app)
    assert client.jobs.get(doubted.id).state == "succeeded"
    assert client.jobs.get(answered.id).receipt == "from the site"
    assert not client.audit().breaches
