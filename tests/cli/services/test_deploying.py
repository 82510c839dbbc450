"""`task check`, `job edit` and `schedule list`."""

import json
import shlex
import sys

import pytest

from leasewright import App, Client, File, Flow, file_of, result_of
from tests.support.stores import drain, running
from tests.support.waiting import until_async

pytestmark = pytest.mark.usefixtures("studio")

NEW = """
from leasewright import App, Schedule

app = App()

@app.task
async def echo(text: str, size: int):
    return text * size

@app.task(schedule=Schedule("30 9 1 1 *", timezone="Asia/Tokyo", tag="shops"))
async def yearly(): ...
"""


@pytest.fixture
def new(folder):
    (folder / "new.py").write_text(NEW)
    yield
    sys.modules.pop("new", None)


def mends(report):
    lines = [line.partition("Mend with: leasewright ")[2] for line in report.splitlines()]
    return [shlex.split(line.replace("VALUE", "2")) for line in lines if line]


def enqueue(client, number, **args):
    return client.enqueue_many("echo", [{"args": args, "profile": "studio"}] * number)


def test_a_new_required_field_is_named_first_then_mended(cli, client, new):
    ids = enqueue(client, 13, text="a")
    found = cli("task check new.py")
    assert found.code == 1
    assert "13 jobs: Bad arguments for task echo: size is missing." in found.out
    assert json.loads(cli("task check new.py --json").out)["problems"][0]["jobs"] == ids

    cli("job edit 1 2 --arg size=big --app new.py").refused("Job 1 would be refused", "size")
    (mend,) = mends(found.out)
    assert cli("", *mend).out == "Edited 13 jobs.\n"
    assert cli("task check new.py")[:2] == (0, "new.py would refuse none of 13 unfinished jobs.\n")
    cli("worker new.py --drain")
    assert [(job.result, job.attempts) for job in client.jobs.list()] == [("aa", 1)] * 13
    assert "arguments edited: size" in cli("job show 1").out


def test_the_mends_of_many_jobs_touch_only_their_own_cause(cli, client, new):
    enqueue(client, 21, words="lost", size="big")
    enqueue(client, 21, text="a")
    enqueue(client, 1, text="b", size=3)
    commands = mends(cli("task check new.py").out)
    assert [cli("", *mend).out for mend in commands] == ["Edited 21 jobs.\n"] * 2
    assert [job.args for job in client.jobs.get_many([1, 22, 43])] == [
        {"text": "2", "size": "2"},
        {"text": "a", "size": "2"},
        {"text": "b", "size": 3},
    ]


def test_a_failed_job_is_told_to_be_retried(cli, client, new):
    enqueue(client, 1, text="a")
    cli("worker new.py --drain")
    done = cli("job edit --reason invalid_arguments --args", '{"size": 3}')
    assert ("job retry" in done.err, client.jobs.get(1).state) == (True, "failed")
    cli("job edit 1").refused("--unset")
    cli("job edit 1 --arg size=1 --unset size").refused("both set and unset")
    cli("job retry 1")
    cli("worker new.py --drain")
    assert client.jobs.get(1).result == "aaa"


async def test_submitted_jobs_and_tasks_that_went_get_advice_of_their_own(cli, client, new):
    old, other = App(), App()
    for name in ("echo", "yearly"):

        @old.task(name=name, settle=0)
        class Doubtful(Flow):
            async def submit(self):
                raise RuntimeError

    for app, name in ((old, "gone"), (other, "theirs")):
        app.task(name=name)(Doubtful)
        client.enqueue(name, tag="nobody")
    client.enqueue("yearly", profile="studio")
    await drain(old)
    async with running(old), running(other):
        await until_async(lambda: len(client.workers()) == 2)
        out = cli("task check new.py").out
    assert "1 job: The app has no task gone." in out
    assert "Not checked: 1 job of task theirs" in out
    assert "1 submitted job: Task yearly was a flow" in out

    with open("stricter.py", "w") as file:  # noqa: ASYNC230, PTH123
        file.write("from leasewright import *\napp = App()\n@app.task(name='yearly')\n")
        file.write("class Y(Flow):\n  size: int\n  async def submit(self): ...")
    out = cli("task check stricter.py").out
    assert ("give a new field a default" in out, mends(out)) == (True, [])


async def test_the_check_and_the_worker_refuse_the_same_jobs(each_client, tmp_path):
    client, app = each_client, App()
    if not client.profiles.list():
        client.profiles.add("studio")

    @app.task
    async def source(job):
        await job.save("a.txt", "a")
        return {"n": 1, "word": "x"}

    @app.task(max_attempts=1)
    async def use(unit_price: float = 0, photos: list[File] = ()): ...

    first = client.enqueue("source", profile="studio")
    await drain(app)
    sheet = tmp_path / "rows.csv"
    sheet.write_text('Unit Price\n"1.200,5"\n1.200\ncheap\n')
    client.enqueue_file("use", sheet, profile="studio")
    for args in [
        {"photos": sheet},
        {"photos": [sheet, file_of(first)]},
        {"photos": file_of(first, "b.txt")},
        {"photos": "rows.csv"},
        {"unit_price": sheet},
        {"unit_price": result_of(first, "n")},
        {"unit_price": result_of(first, "word")},
        {"Unit Price": 1},
    ]:
        client.enqueue("use", args, profile="studio")
    later = client.enqueue("source", profile="studio")
    client.enqueue("use", {"unit_price": result_of(later, "n")}, profile="studio")

    named = sorted(id for each in client.check_tasks(app).problems for id in each.jobs)
    await drain(app)
    assert named == sorted(job.id for job in client.jobs.list(state="failed"))
    assert len(named) == 6


def test_schedules_are_listed_from_a_file_or_from_the_store(cli, new, tmp_path):
    assert "No worker has offered a schedule" in cli("schedule list").err
    (row,) = cli("schedule list --app new.py --json --runs 1").json
    assert (row["tag"], row["next_runs"][0][4:]) == ("shops", "-01-01T00:30:00Z")
    assert len(Client(home=tmp_path / "none").schedules(sys.modules["new"].app)) == 1
    cli("worker new.py --drain")
    out = cli("schedule list").out
    assert (out.count("-01-01 09:30"), "No running worker has it" in out) == (3, True)


async def test_a_task_is_listed_paused_and_resumed(cli, client, caplog):
    app = App()

    @app.task(halt_after=2, max_attempts=1)
    async def echo(text: str):
        return 1 / len(text)

    enqueue(client, 4, text="")
    await drain(app)

    assert caplog.text.count("Task echo is paused: 2 jobs in a row") == 1
    listed = cli("task list")
    assert "paused  2 jobs in a row failed in run: ZeroDivisionError" in listed.out
    assert "job show 2" in listed.err and "task resume echo" in listed.err
    assert "One job tries first" in cli("task resume echo").out
    assert "trial" in cli("task list").out
    assert cli("task pause echo --why Christmas").code == 0
    assert cli("task list --json").json[0]["cause"] == "Christmas"
    assert cli("task resume echo --all").out == "Resumed task echo.\n"
    cli("task pause eco").refused("no task")
