"""The folder's `tasks.py` stands in for `--app`, but only where a command is lost without one."""

import sys

import pytest

from leasewright.cli import folder_app

OWN = """
from pathlib import Path
from leasewright import App, Flow

Path("ran").touch()
app = App()

@app.check
def signed_in():
    return "ada"

@app.task
async def echo(text: str):
    return text

@app.task(name="render", cost=lambda flow: 2 * flow.seconds)
class Render(Flow):
    seconds: int

    async def submit(self):
        return "receipt"
"""
CELERYS = """
from pathlib import Path
from celery import Celery as App
from leasewright import Client

Path("ran").touch()
app = App("echo render")
"""
USING = "Using this folder's tasks.py"
KEEP_EXTRA = "enqueue echo --from rows.csv --batch may --profile studio --keep-extra"
PRICE = "enqueue render --profile studio --arg seconds=4 --dry-run --json"


@pytest.fixture(autouse=True)
def write(folder, studio):
    def write(text):
        (folder / "tasks.py").write_text(text)
        (folder / "ran").unlink(missing_ok=True)
        for name in ("tasks", "leasewright_app_tasks"):
            sys.modules.pop(name, None)

    (folder / "rows.csv").write_text("text,Note\nfox,mine\n")
    write(OWN)
    yield write
    write("")


@pytest.fixture
def offer(spawn, write):
    def offer():
        assert spawn("worker tasks.py --drain").wait() == 0
        write(OWN)

    return offer


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "is_ours"),
    [
        (OWN, True),
        ("import leasewright\napp: leasewright.App = leasewright.App()", True),
        ("import leasewright as lw\njobs = lw.App()", True),
        ("import leasewright.receipts\napp = leasewright.App()", True),
        ("try:\n    from leasewright import App as A\nfinally:\n    app = A()", True),
        ("\ufefffrom leasewright import *\napp = App()", True),
        (CELERYS, False),
        ("from invoke import task\n# from leasewright import App; app = App()", False),
        ("from leasewright import App\n@task\ndef smoke(c):\n    App()", False),
        ("from .leasewright import App\napp = App()", False),
        ("print 'Python 2'", False),
        ("\0", False),
        ("x = " + "-" * 100_000 + "1", False),
        (OWN + "#" * 2**20, False),
    ],
    ids=lambda value: "text" if isinstance(value, str) else None,
)
def test_the_file_is_known_without_being_run(folder, text, is_ours):
    (folder / "tasks.py").write_text(text, encoding="utf-8")
    assert folder_app.exists() == is_ours
    assert not (folder / "ran").exists()


@pytest.mark.quick
def test_extra_columns_are_known_before_a_worker_has_run(cli, client):
    rehearsed, sent = cli(KEEP_EXTRA, "--dry-run"), cli(KEEP_EXTRA)

    assert (rehearsed.code, rehearsed.err.count(USING)) == (0, 1)
    assert (sent.code, sent.out, sent.err.count(USING)) == (0, "1\n", 1)
    assert client.jobs.get(1).args == {"text": "fox"}


@pytest.mark.quick
def test_what_a_worker_has_offered_comes_first(cli, client, folder, offer, write):
    offer()
    write(OWN.replace("text: str", "text: str, note: str"))

    assert USING not in cli(KEEP_EXTRA).err
    assert client.jobs.get(1).args == {"text": "fox"}
    assert not (folder / "ran").exists()

    refused = cli("job edit --task echo --if-refused --arg note=x")
    assert refused.code == 2 and "differs from the one that a worker has offered" in refused.err
    assert client.jobs.get(1).args == {"text": "fox"}


@pytest.mark.quick
def test_a_dry_run_takes_a_price_from_the_code_that_workers_have(cli, folder, offer, write):
    (folder / "shots.csv").write_text("seconds\n1\n2\n")
    assert "The price of 1 job is 8 credits" in cli(PRICE).err
    offer()
    sheet = cli("enqueue render --from shots.csv --profile studio --dry-run")
    assert USING in sheet.err and "The price of 2 jobs is 6 credits" in sheet.err

    write(OWN.replace("seconds: int", "seconds: float"))
    changed = cli(PRICE)
    assert changed.json[0]["cost"] is None and "differs from the one" in changed.err


@pytest.mark.quick
@pytest.mark.parametrize(
    "text",
    [
        "import not_on_this_machine\n" + OWN,
        OWN + "raise SystemExit(1)",
        OWN.replace("seconds: int", "other: int"),
        OWN.replace("2 * flow.seconds", "print('noise') or 1 / 0"),
    ],
    ids=["no import", "an exit", "other arguments", "a broken cost"],
)
def test_a_dry_run_is_never_stopped_by_the_file(cli, write, text):
    write("")
    without = cli(PRICE).json
    write(text)
    beside = cli(PRICE)
    assert beside.json == without and "Going on without tasks.py" in beside.err


@pytest.mark.quick
def test_a_file_that_cannot_be_imported_is_named_as_the_cause(cli, write):
    write("import not_on_this_machine\n" + OWN)
    refused = cli(KEEP_EXTRA)
    assert refused.code == 2 and "Cannot import tasks.py (tasks.py, line 1)" in refused.err


@pytest.mark.quick
def test_jobs_are_checked_and_mended_by_it(cli, client):
    client.enqueue("echo", {}, profile="studio")
    checked = cli("task check")
    assert checked.code == 1 and USING in checked.err
    assert "tasks.py would refuse 1 of 1" in checked.out

    assert USING in cli("job edit --task echo --if-refused --arg text=owl").err
    assert client.jobs.get(1).args == {"text": "owl"}


def test_its_check_is_run(cli):
    checked = cli("profile check studio")
    assert USING in checked.err and "signed in as ada" in checked.out


def test_a_probe_takes_its_flow_and_a_check_that_must_name_the_user(cli, folder, site):
    page = f"probe {site.url}/login --profile studio --field #username --autosave 0"
    assert USING not in cli(page).err and not (folder / "ran").exists()
    assert cli("profile set studio --identity ada").code == 0
    probed = cli(page)
    assert probed.code == 0 and USING in probed.err, probed

    flow = cli("probe --flow render --profile studio --first seconds=1 --second seconds=2")
    assert USING in flow.err and "Task render is not a flow that uses a browser" in flow.err


@pytest.mark.quick
def test_commands_that_need_no_app_leave_it_alone(cli, folder):
    for words in (
        "enqueue echo --profile studio --arg other=1",
        "enqueue echo --from rows.csv --profile studio --keep Note --batch may",
        "enqueue elsewhere --profile studio --dry-run",
        "job edit 1 --arg other=2",
        "schedule list",
        "init",
    ):
        done = cli(words)
        assert done.code == 0 and USING not in done.err, words
    assert not (folder / "ran").exists()


def test_the_server_only_points_to_it(spawn, folder):
    server = spawn("serve --port 0")
    assert any("add --app tasks.py" in line for line in server.stderr)
    assert not (folder / "ran").exists()


@pytest.mark.quick
def test_another_programs_file_is_never_run(cli, folder, write):
    write(CELERYS)
    cli(KEEP_EXTRA).refused("No worker has offered task echo", "--app FILE")
    cli("job edit --task echo --if-refused --arg text=owl").refused("--app FILE")
    cli("profile check studio").refused("Name one app")
    cli("task check").refused("Name the code")
    assert "has the flow 'render'" in cli("probe --flow render --profile studio").err
    assert cli(PRICE).code == 0
    assert not (folder / "ran").exists()
