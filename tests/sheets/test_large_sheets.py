"""A sheet is held a part at a time, and is still sent whole or not at all."""

import errno
import hashlib
import json
import tempfile
import tracemalloc

import pytest
from pydantic import SecretStr
from sqlalchemy import select

from leasewright import App, InvalidInput, StorageError
from leasewright.client.client import backend_of
from leasewright.model.work import new_job
from leasewright.sheets.sending import from_file, spool, table_jobs
from leasewright.store.db import bulk, schema
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches
from leasewright.store.sheets import matching
from tests.support.orders import outcomes

pytestmark = pytest.mark.quick

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


@pytest.fixture
def small_parts(monkeypatch):
    for module, name, value in [
        (spool, "PART_ITEMS", 10),
        (spool, "MEMORY_BYTES", 1),
        (bulk, "CHUNK", 25),
        (bulk, "MANY", 20),
        (matching, "CHUNK", 25),
    ]:
        monkeypatch.setattr(module, name, value)


@pytest.fixture
def temporary_files(monkeypatch):
    """Each file that a spool has opened, with all that it wrote there."""
    written = {}

    class Watched(tempfile.SpooledTemporaryFile):
        def write(self, data):
            written[self] = written.get(self, b"") + data
            return super().write(data)

    monkeypatch.setattr(spool, "SpooledTemporaryFile", Watched)
    return written


def sheet(rows, keyed=True):
    lines = (f"{n}," * keyed + f"a fox in scene {n // 2},{'for Ann ' * 20}" for n in range(rows))
    return "\n".join(["No," * keyed + "prompt,Note", *lines]) + "\n"


def stored(orders, *columns):
    query = select(*columns).order_by(*columns[0].table.primary_key)
    return [tuple(row) for row in backend_of(orders.client).db.read(lambda tx: tx.all(query))]


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize(
    ("db_url", "keyed"),
    [("sqlite", False), ("sqlite", True), ("postgresql", True)],
    indirect=["db_url"],
)
def test_a_further_row_takes_little_memory_when_sent_again_or_exported(orders, keyed):
    def peaks(batch, rows):
        (path := orders.folder / "rows.csv").write_text(sheet(rows, keyed))
        options = {"profile": "a", "batch": batch, "keep": ["Note"], "key_column": "No" * keyed}
        for turn, new in enumerate([rows, 0, 0]):
            if turn == 2:
                orders.client.batches.export(batch, path := orders.folder / "export.csv")
            backend, sender = backend_of(orders.client), from_file.Sender(wants_rows=False)
            tracemalloc.start()
            try:
                sent = from_file.enqueue_file(backend, "paint", path, None, options, sender)
                yield tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
            assert (sent.counts.new, len({*sent.ids})) == (new, rows)

    _, few, many = ([*peaks(f"b{rows}", rows)] for rows in (30, 200, 700))
    for small, large in zip(few, many, strict=True):
        assert (large - small) / 500 < 400


@pytest.mark.usefixtures("small_parts")
def test_rows_in_many_parts_keep_their_order_their_values_and_their_events(orders):
    lines = [f"{n},fox {n},{n % 2 or ''},{'1.200' if n == 12 else n}" for n in range(60)]
    # Only the last row shows what the point in an earlier part means.
    text = "\n".join(["No,prompt,job.priority,size", *lines, '60,owl,,"1,5"'])
    rows = orders.send(text, key_column="No", app=None)
    assert [row.id for row in rows] == [*range(1, 62)]
    jobs = stored(orders, *schema.jobs.c["row", "priority", "target", "route", "args", "notation"])
    assert [job[:4] for job in jobs] == [(n + 2, n % 2, *["profile:a"] * 2) for n in range(61)]
    assert [json.loads(job[4])["prompt"] for job in jobs[:60]] == [f"fox {n}" for n in range(60)]
    assert jobs[12][5] == '{"size": "comma", "": {"no": "12"}}'
    assert len({*stored(orders, schema.jobs.c.due_at)}) == 1
    assert len({*stored(orders, schema.jobs.c.workspace)}) == 61
    events = stored(orders, *schema.events.c["kind", "job"])
    assert [job for kind, job in events if kind == "enqueued"] == [*range(1, 62)]
    assert orders.column("No") == [*map(str, range(61))]


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("keyed", [False, True])
def test_changed_rows_are_found_among_unchanged_ones(orders, keyed):
    options = {"keep": ["Note"], "key_column": "No" if keyed else None}
    text = sheet(40, keyed)
    ids = [row.id for row in orders.send(text, **options)]
    header, *lines = text.splitlines()
    lines[21] = lines[21].replace("fox", "owl")
    again = orders.send("\n".join([header, *lines[30:], *lines[:30]]), **options)
    changed = "replaced" if keyed else "new"
    assert outcomes(again) == [*ids[30:], *ids[:21], changed, *ids[22:30]]


@on_sqlite
def test_of_two_identical_rows_the_edited_one_is_saved_for_the_line_with_its_edit(orders):
    edited, other = (row.id for row in orders.send("prompt\nfox\nfox\n"))
    orders.client.jobs.edit(edited, {"prompt": "owl"})
    assert outcomes(orders.send("prompt\nfox\nowl\n")) == [other, edited]


@on_sqlite
@pytest.mark.usefixtures("small_parts")
def test_bad_rows_of_any_part_are_named_in_order(orders):
    lines = [f"fox,{n},{n}" for n in range(40)]
    lines[1], lines[5], lines[20], lines[39] = "fox,x,1", "fox,1.200,1", "fox,1,x", "fox,x,1"
    with pytest.raises(InvalidInput) as raised:
        orders.send("\n".join(["prompt,size,job.priority", *lines, "fox,1,x"]))
    assert [int(place.split()[-1]) for place in raised.value.rows] == [3, 7, 22, 41, 42]
    assert orders.client.jobs.list() == []


@pytest.mark.usefixtures("small_parts")
def test_a_failure_in_the_last_part_stores_nothing(orders, monkeypatch, temporary_files):
    def add_rows(tx, columns):
        if len(columns["row"]) < bulk.CHUNK:
            raise InvalidInput("Stop here.")
        real(tx, columns)

    real = batches.add_rows
    monkeypatch.setattr(batches, "add_rows", add_rows)
    with pytest.raises(InvalidInput, match="Stop here"):
        orders.send(sheet(60), key_column="No", keep=["Note"])
    assert (orders.client.jobs.list(), orders.client.batches.list()) == ([], [])
    assert {file.closed for file in temporary_files} == {True}


@on_sqlite
@pytest.mark.usefixtures("small_parts")
def test_what_is_spooled_is_encrypted_and_does_not_stay(orders, monkeypatch, temporary_files):
    (folder := orders.folder / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    orders.send("prompt,size\n" + "hunter2,1.200\n" * 30, decimal="comma")
    assert [file.closed for file in temporary_files] == [True] * 3
    assert not any(b"hunter2" in data for data in temporary_files.values())
    assert [*folder.iterdir()] == []


@on_sqlite
@pytest.mark.usefixtures("small_parts")
def test_a_full_temporary_folder_is_named(orders, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "write", full)
    with pytest.raises(StorageError, match="rows in the temporary folder: the disk is full"):
        orders.send(sheet(30), key_column="No", keep=["Note"])
    assert orders.client.jobs.list() == []


@pytest.mark.usefixtures("small_parts")
def test_a_spool_gives_back_what_it_was_given():
    class Unpicklable:
        pass

    jobs = [new_job("paint", {"n": n}, tag="t", key=str(n) if n % 3 else None) for n in range(35)]
    jobs[3].source, jobs[14].references = "a\0b", {"own": Unpicklable()}
    for job in jobs[20:30]:
        job.source = f"with\0{job.args}"
    held = spool.Spool(jobs)
    assert ([*held], len(held)) == (jobs, 35)
    assert [held[index] for index in (34, 0, 29, 10, 9)] == [jobs[i] for i in (34, 0, 29, 10, 9)]
    with pytest.raises(IndexError):
        held[35]
    held.close()


@on_sqlite
def test_rows_of_one_shape_are_checked_once_and_share_what_is_sent(orders, monkeypatch):
    built, sent = [], []
    build, direct = table_jobs.job_from_row, Tx.direct

    def measured(tx, statement, /, **parameters):
        sent.extend(value for value in parameters.values() if isinstance(value, str))
        return direct(tx, statement, **parameters)

    monkeypatch.setattr(
        table_jobs, "job_from_row", lambda *a, **k: built.append(a) or build(*a, **k)
    )
    monkeypatch.setattr(Tx, "direct", measured)
    orders.send(sheet(200), key_column="No", keep=["Note"])
    assert len(built) == 1
    assert "".join(sent).count("march") < 10


@on_sqlite
def test_a_row_has_the_digest_of_its_cells_as_json(orders):
    said = [[["option", "priority"], "1"], [["text", "prompt"], 'Füchse "🦊"\n\\']]
    orders.send('size,prompt,job.priority\n,"Füchse ""🦊""\n\\",1\n')
    text = json.dumps(["paint", said], ensure_ascii=False, separators=(",", ":"))
    digest = backend_of(orders.client).cipher.keyed(hashlib.sha256(text.encode()).hexdigest())
    assert stored(orders, schema.batch_rows.c.content) == [(digest,)]


@on_sqlite
def test_rows_of_an_export_that_share_a_job_each_get_its_secret_back(orders):
    app = App()

    @app.task
    async def paint(prompt: SecretStr):
        pass

    first = orders.send("prompt,job.key\nhunter2,k\nhunter2,k\n", app=app)
    again = orders.send(None, orders.export().name, app=app)
    assert outcomes(again) == [first[0].id] * 2
