"""A task's tool gives the right job and files in time, even while the store or the disk is slow."""

import contextlib
import sqlite3
import threading

import pytest

from leasewright import App
from leasewright.agents import slow_work
from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.permissions import Permissions
from leasewright.agents.task_tools import TaskTools
from leasewright.agents.tool import Call
from leasewright.client.client import backend_of
from tests.support.stores import drain
from tests.support.waiting import until_async

pytestmark = pytest.mark.quick

app = App()


@app.task
async def film(job):
    await job.save("film.txt", b"frames")
    return "cut"


@pytest.fixture
def call(client, tmp_path, monkeypatch):
    monkeypatch.setattr(slow_work, "_SHORTEST_WAIT", 0)
    client.profiles.add("studio")
    (files := tmp_path / "files").mkdir()
    jobs = AgentsJobs(client, Permissions(["studio"], files, []), lambda anew: None, 0)
    tools = {tool.name: tool for tool in TaskTools(app, jobs).tools(set())}
    return lambda tool, **arguments: tools[tool].run(Call(arguments, "agent"))


async def answer_with(field, call):
    async def answered():
        return field in (answer := await call()) and answer

    return await until_async(answered)


async def test_a_call_that_is_repeated_while_the_store_is_busy_makes_one_job(client, call):
    with contextlib.closing(sqlite3.connect(backend_of(client).db.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        for _ in range(2):
            assert "makes no second one" in (await call("film"))["next"]
    assert (await answer_with("job", lambda: call("film")))["job"] == 1
    assert len(client.jobs.list()) == 1
    # Once it has been answered, the same call is new work again.
    assert (await answer_with("job", lambda: call("film")))["job"] == 2


async def test_files_that_are_slow_to_write_come_with_a_later_answer(client, call, monkeypatch):
    id = client.enqueue("film", profile="studio").id
    await drain(app)
    copies, go_on, stream = [], threading.Event(), client.jobs.stream

    def slowly(*which):
        copies.append(which)
        assert go_on.wait(90)
        yield from stream(*which)

    monkeypatch.setattr(client.jobs, "stream", slowly)
    for _ in range(2):
        early = await answer_with("result", lambda: call("get_job", id=id))
        assert (early["state"], early["next"]) == ("succeeded", "Call get_job for them.")
    go_on.set()

    (path,) = (await answer_with("files", lambda: call("get_job", id=id)))["files"]
    assert path.endswith("film.txt") and len(copies) == 1


async def test_another_file_of_the_same_name_is_not_given_as_the_result(client, call, tmp_path):
    # As when the home was made anew, and its ids began again.
    (folder := tmp_path / "files" / "job-1").mkdir()
    (folder / "film.txt").write_bytes(b"others")
    id = client.enqueue("film", profile="studio").id
    await drain(app)

    for _ in range(2):
        answer = await answer_with("files", lambda: call("get_job", id=id))
        assert answer["files"] == [str(folder / "film (2).txt")]
    held = {each.name: each.read_bytes() for each in folder.iterdir()}
    assert held == {"film.txt": b"others", "film (2).txt": b"frames"}
