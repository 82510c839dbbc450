"""The rules of `docs/architecture.md` that import-linter cannot check."""

import ast
from pathlib import Path

import pytest

import leasewright
from leasewright import App, Fail
from leasewright.store.runs import transitions
from tests.support.stores import drain

pytestmark = pytest.mark.quick

SOURCE = Path(leasewright.__file__).parent
FACES = ("agents", "cli", "demo", "probe", "testing", "web")


def attributes_in(*packages):
    for path in (path for package in packages for path in (SOURCE / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute):
                yield f"{path.name}:{node.lineno}", node


def test_no_face_reaches_into_the_client():
    private = ("_connection", "_blocking")
    assert [place for place, node in attributes_in(*FACES) if node.attr in private] == []


def test_no_face_writes_to_the_database_itself():
    assert [
        place
        for place, node in attributes_in(*FACES)
        if node.attr == "write" and ast.unparse(node.value).rpartition(".")[2] == "db"
    ] == []


def test_only_a_run_changes_its_own_state():
    assert [
        place
        for place, node in attributes_in("worker", *FACES)
        if isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value).rpartition(".")[2].lstrip("_") in ("run", "executor")
    ] == []


async def test_every_way_to_a_final_state_passes_one_function(client, monkeypatch):
    app, passed, finish = App(), [], transitions.finish

    def note_and_finish(by, job, state, **facts):
        passed.append((job, state))
        finish(by, job, state, **facts)

    @app.task
    async def end(job, how: str):
        if how == "failed":
            raise Fail("no")
        if how == "cancelled":
            client.jobs.cancel(job.id)
            raise RuntimeError

    monkeypatch.setattr(transitions, "finish", note_and_finish)
    client.profiles.add("me")
    ways = ["cancelled", "succeeded", "failed", "cancelled"]
    ids = client.enqueue_many("end", [{"args": {"how": how}, "profile": "me"} for how in ways])
    client.jobs.cancel(ids[0])
    await drain(app)

    assert passed == list(zip(ids, ways, strict=True))
