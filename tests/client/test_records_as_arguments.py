"""Whatever takes an id or a name takes the record that has it, and no record of another kind."""

import asyncio
import dataclasses
import inspect
import io
import re
import typing
from types import SimpleNamespace

import pytest

import leasewright
from leasewright import App, AsyncClient, InvalidInput, LeasewrightError, file_of, result_of
from leasewright.client import profiles
from leasewright.store.db.database import Database
from leasewright.store.sheets.sheet import Sheet
from leasewright.testing import Sandbox
from tests.support.records import example, in_full
from tests.support.stores import drain

pytestmark = pytest.mark.quick

PUBLIC = {name: getattr(leasewright, name) for name in leasewright.__all__}
# Each kind's record, the field that names it, and its value in the store.
KINDS = {
    "job": (leasewright.JobRecord, "id", 1),
    "question": (leasewright.QuestionRecord, "id", 1),
    "event": (leasewright.Event, "id", 1),
    "snapshot": (leasewright.SnapshotRecord, "id", 1),
    "worker": (leasewright.WorkerRecord, "id", "same"),
    "profile": (leasewright.ProfileRecord, "name", "same"),
    "account": (leasewright.AccountRecord, "name", "same"),
    "batch": (leasewright.BatchRecord, "name", "same"),
    "task": (leasewright.TaskRecord, "name", "same"),
    "token": (leasewright.TokenRecord, "name", "same"),
    "artifact": (leasewright.Artifact, "name", "same"),
    "cause": (leasewright.BatchProblem, "cause", "same"),
    "quote": (leasewright.RowQuote, "id", "same"),
}
ALIASES = {"jobs": "job", "ids": "job", "after_batch": "batch", "more": "token"}
# What `id`, `name`, `before` and `after` mean in each part of the client.
OWN = {"batches": "batch", "profiles": "profile", "accounts": "account", "tokens": "token"}
EXCEPTIONS = {
    "events.after": "event",
    "questions.id": "question",
    "questions.list.after": "question",
    "jobs.stream.name": "artifact",
    "read_artifact.name": "artifact",
    # These are new names, or those of secrets, or a pattern.
    **dict.fromkeys(["profiles.add.name", "tokens.add.name", "batches.fetch.name"]),
    **dict.fromkeys(["set_secret.name", "profiles.set_secret.name", "profiles.remove_secret.name"]),
    "answer.question": None,
}


def kind_of(part, method, name):
    for place in (f"{part}.{method}.{name}".lstrip("."), f"{part}.{name}"):
        if place in EXCEPTIONS:
            return EXCEPTIONS[place]
    if name in ("id", "name", "before", "after"):
        return OWN.get(part, "job")
    return ALIASES.get(name) or (name if name in KINDS else None)


def parameters(method):
    """With the keywords that it takes by `Unpack`."""
    hints = typing.get_type_hints(method, localns=PUBLIC)
    for name, each in inspect.signature(method).parameters.items():
        if typing.get_origin(hints[name]) is typing.Unpack:
            yield from typing.get_type_hints(typing.get_args(hints[name])[0]).items()
        elif each.kind is not each.VAR_KEYWORD:
            yield name, hints[name]


def places(face):
    parts = {name: part for name, part in vars(face).items() if name[0] != "_"}
    for part, owner in {"": face, **({} if isinstance(face, Sandbox) else parts)}.items():
        for name, method in inspect.getmembers(owner, inspect.ismethod):
            for parameter, hint in () if name[0] == "_" else parameters(method):
                if kind := kind_of(part, name, parameter):
                    yield f"{part}.{name}({parameter})", method, parameter, hint, kind


def leaves(hint):
    return [hint, *(leaf for each in typing.get_args(hint) for leaf in leaves(each))]


def record_of(kind):
    record, field, key = KINDS[kind]
    return example(record, **{field: key})


class Stopped(Exception):
    """The call has come as far as a change."""


@pytest.fixture
def sandbox():
    with Sandbox() as box:
        box.client.profiles.add("same")
        box.client.jobs.cancel(box.enqueue("same", profile="same", batch="same"))
        yield box


@pytest.fixture
def trace(sandbox, monkeypatch, tmp_path):
    """Makes a call up to its first change, and gives what the store was asked and how it ended."""
    asked, app, read = [], App(), Database.read
    (rows := tmp_path / "rows.jsonl").write_text('{"args": {}}')

    @app.task(name="same")
    def same(): ...

    def opened(value):
        if isinstance(value, bytes):
            return "sealed anew each time"
        return [*value.new.jobs] if isinstance(value, Sheet) else value

    def write(_, work, *args, **kwargs):
        asked.append([work.__name__, [*map(opened, args)], kwargs])
        raise Stopped

    def with_lease(work):
        asked.append([each for each in work.cr_frame.f_locals.values() if type(each) in (str, int)])
        work.close()
        raise Stopped

    def running(_connection, _app, order, _headless):
        asked.append([order])
        raise Stopped

    def reading(self, work, *args, **kwargs):
        asked.append([work.__name__, args, kwargs])
        return read(self, work, *args, **kwargs)

    monkeypatch.setattr(Database, "write", write)
    monkeypatch.setattr(Database, "read", reading)
    monkeypatch.setattr(Database, "read_indexed", reading)
    monkeypatch.setattr("leasewright.client.running.attended.AttendedRun", running)
    monkeypatch.setattr(profiles, "run_blocking", with_lease)
    monkeypatch.setattr("leasewright.lease.lending.blocking.lend_blocking", lambda _, ask: ask)
    monkeypatch.setattr("leasewright.lease.lending.asynchronous.lend_context", lambda _, ask: ask)
    needed = {
        "id": 1,
        "ids": [1],
        "job": 1,
        "row": 1,
        "app": app,
        "rows": [{}],
        "path": rows,
        "to": io.StringIO(),
        "budget": 5,
        "timeout": 0,
        "not_submitted": True,
    }

    async def outcome(method, parameter, value):
        signature = inspect.signature(method).parameters
        given = {
            name: needed.get(name, "same")
            for name, each in signature.items()
            if each.default is each.empty
            and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        }
        given |= {name: needed[name] for name in ("timeout", "not_submitted") if name in signature}
        if method.__name__.startswith("edit"):
            given["args"] = {"size": 2}
        if method.__name__ in ("enqueue", "enqueue_many", "enqueue_file", "quote_file", "run"):
            given |= {} if parameter == "account" else {"profile": "same"}
        if method.__name__ in ("fetch", "trace"):
            given["to"] = tmp_path
        if parameter in ("jobs", "more"):
            found = method(*given.values(), value)
        else:
            found = method(**given | {parameter: [value] if parameter == "ids" else value})
        if inspect.isasyncgen(found):
            return [each async for each in found]
        found = await found if inspect.isawaitable(found) else found
        return [*found] if isinstance(found, typing.Iterator) else found

    async def traced(method, parameter, value):
        asked.clear()
        try:
            ended = await outcome(method, parameter, value)
        except (LeasewrightError, AssertionError, Stopped) as error:
            ended = error
        return re.sub(" at 0x[0-9A-Fa-f]+", "", in_full([asked, ended])), ended

    return traced


@pytest.mark.parametrize("name", ["Client", "AsyncClient", "Sandbox"])
async def test_each_public_method_takes_a_record_of_the_right_kind_alone(name, sandbox, trace):
    async with AsyncClient(**sandbox._store) as awaited:
        face = {"Client": sandbox.client, "AsyncClient": awaited, "Sandbox": sandbox}[name]
        await awaited.workers()  # Opening the store is no part of a call.
        found, wrong = [*places(face)], []
        for place, method, parameter, hint, kind in found:
            record, _, key = KINDS[kind]
            if not {record, leasewright.HasId if kind == "job" else record} & {*leaves(hint)}:
                # A profile's settings are also read as the types of their columns.
                wrong += [] if place.startswith("profiles.") and kind == "account" else [place]
            by_key, by_record = [await trace(method, parameter, v) for v in (key, record_of(kind))]
            if by_key[0] != by_record[0]:
                wrong.append((place, by_key, by_record))
            for other in {"job", "question", "profile", "batch"} - {kind}:
                if other == "job" and leasewright.HasId in leaves(hint):
                    continue
                _, ended = await trace(method, parameter, record_of(other))
                if not (isinstance(ended, InvalidInput) and "Record " in str(ended)):
                    wrong.append((place, other, ended))
    assert not wrong, "\n".join(map(str, wrong))
    assert len(found) > (20 if name == "Sandbox" else 140)


@pytest.mark.parametrize("take", [file_of, result_of])
def test_a_reference_takes_only_a_job(take):
    assert repr(take(record_of("job"))) == repr(take(1))
    for other in record_of("question"), record_of("event"), SimpleNamespace(id=1):
        with pytest.raises(InvalidInput, match="Give the job's id or its record, not"):
            take(other)


async def test_records_go_from_one_call_to_the_next(each_client, tmp_path):
    client, app = each_client, App()

    @app.task
    def pick(job, among: str):
        seen = client.jobs.get(job).id
        job.save("picked.txt", job.ask("Which?", choices=list(among)))
        return seen

    @app.task
    async def read(file: leasewright.File):
        return file.read_text()

    profile = client.profiles.add("me")
    job = client.enqueue(pick, {"among": "ab"}, profile=profile, batch="may")
    await drain(app)
    (question,) = client.questions.list(job=job, task=pick, profile=profile)
    assert question.id == job.id
    with pytest.raises(InvalidInput, match="not <QuestionRecord id=1"):
        client.jobs.cancel(question)
    with pytest.raises(InvalidInput, match="not <JobRecord id=1"):
        client.questions.answer(job, "a")
    client.questions.answer(question, "b")
    await drain(app)

    job = client.jobs.wait(job, 0)
    assert job.result == job.id
    assert client.jobs.fetch(job, tmp_path) == [tmp_path / "1" / "picked.txt"]
    assert client.jobs.list(task=pick, batch=client.batches.show("may")) == [job]
    assert client.jobs.list(task="unknown") == client.jobs.list(profile="unknown") == []

    (sheet := tmp_path / "rows.jsonl").write_text("{}\n")
    shared = {"args": {"file": file_of(job, job.artifacts[0])}, "profile": profile}
    with pytest.raises(InvalidInput, match="has no job, since it comes from a dry run"):
        client.jobs.get_many(client.enqueue_file(read, sheet, dry_run=True, **shared))
    rows = client.enqueue_file(read, sheet, **shared)
    await drain(app)
    done = await asyncio.to_thread(client.jobs.wait_all, [*rows, job, job.id], 0)
    assert [each.result for each in done] == ["b", 1, 1]
    with pytest.raises(InvalidInput, match="Give a list of jobs"):
        client.jobs.wait_all(job)
    with pytest.raises(leasewright.NotFound):
        client.jobs.get(dataclasses.replace(job, id=99))
