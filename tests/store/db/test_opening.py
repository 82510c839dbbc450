"""Making, recognising and refusing a store."""

import asyncio
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import text

from leasewright import App, Client
from leasewright.errors import LeasewrightError, NotFound, StorageError
from leasewright.store.db import migrate, schema
from leasewright.store.db.database import Database
from leasewright.store.leases import leases, workers
from tests.store.harness import TTL
from tests.support.servers import free_port
from tests.support.stores import drain

KEY = "k" * 32
STARTER = """
import sys
import alembic.command
from leasewright import Client
client = Client()
print(flush=True)
sys.stdin.read()
client.profiles.add(sys.argv[1])
"""


def index_definitions(tx):
    query = (
        "SELECT indexdef FROM pg_indexes WHERE tablename LIKE 'leasewright%'"
        if tx.postgresql
        else "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
    )
    return sorted(definition for (definition,) in tx.all(text(query)))


def test_migrations_produce_the_declared_schema(store):
    while schema.INDEXES:
        schema.INDEXES.pop()()

    def compare(tx):
        options = {"version_table": schema.VERSION_TABLE, "compare_server_default": True}
        context = MigrationContext.configure(tx.connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []
        # Alembic does not compare the conditions of partial indexes.
        migrated = index_definitions(tx)
        schema.metadata.drop_all(tx.connection)
        schema.metadata.create_all(tx.connection)
        assert index_definitions(tx) == migrated

    store.db.write(compare)
    scripts = ScriptDirectory(migrate.__file__.replace("migrate.py", "migrations"))
    assert tuple(each.revision for each in scripts.walk_revisions())[::-1] == migrate.REVISIONS


def test_many_processes_start_on_an_empty_database_at_once(each_client):
    names = ["a", "b", "c", "d"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    starters = [subprocess.Popen([sys.executable, "-c", STARTER, name], **pipes) for name in names]
    for starter in starters:
        with starter.stdout:
            starter.stdout.readline()
    for starter in starters:
        starter.stdin.close()
    assert [starter.wait() for starter in starters] == [0] * len(names)
    assert [profile.name for profile in each_client.profiles.list()] == names


def refusal(**settings):
    with Client(**settings) as client, pytest.raises(LeasewrightError) as caught:
        client.profiles.add("newcomer")
    return caught.value


def test_a_stranger_is_refused_and_leaves_nothing_behind(store, tmp_path):
    home, blobs = tmp_path / "second", store.backend.blobs.location
    key, before = store.backend.settings.secret("key"), store.dump()
    with Client(f"sqlite:///{tmp_path / 'other.db'}", blobs=tmp_path / "theirs") as other:
        other.profiles.add("other")

    for wrong_key in (None, KEY):
        assert "another encryption key" in str(refusal(home=home, blobs=blobs, key=wrong_key))
    for wrong_blobs in (None, tmp_path / "absent", tmp_path / "theirs"):
        assert "is not the blob store" in str(refusal(home=home, blobs=wrong_blobs, key=key))
    store.db.write(lambda tx: tx.run(text("UPDATE leasewright_version SET version_num = '9999'")))
    assert "newer release" in str(refusal(home=home, blobs=blobs, key=key))
    assert not home.exists()
    assert not (tmp_path / "absent").exists()
    assert store.dump() == before


@pytest.fixture
def upgrade(store, monkeypatch):
    """Opens the store as a later release would, whose revision changes nothing."""
    monkeypatch.setattr(migrate, "REVISIONS", (*migrate.REVISIONS, "next"))
    return lambda: migrate.migrate(store.db)


def test_whoever_may_hold_a_lease_prevents_an_upgrade_for_that_long(store, upgrade):
    script, _ = store.worker("script"), store.worker("idle")
    store.clock.advance(TTL / 2)
    store.lease(by=script)
    before = store.dump()
    with pytest.raises(StorageError, match=r"it: idle \(process 1 on here\), script \("):
        upgrade()
    store.clock.advance(TTL / 2)
    with pytest.raises(StorageError, match=r"it: script \(process 1 on here\)\. .* within \d+ s"):
        upgrade()
    assert store.dump() == before
    store.clock.advance(TTL / 2)
    upgrade()


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_an_upgrade_sees_a_worker_that_starts_at_that_moment(store, upgrade):
    facts = {"host": "here", "pid": 1, "browsers": 1, "concurrency": 1}
    with ThreadPoolExecutor(1) as thread:
        with store.uncommitted(workers.register, leases.HolderId("id", "late", 600), facts):
            upgrading = thread.submit(upgrade)
            store.until_blocked()
        with pytest.raises(StorageError, match="it: late"):
            upgrading.result()


TEXT = "Größe 名前 🙂"


def test_a_sql_ascii_database_keeps_any_text(postgres):
    app = App()

    @app.task
    async def echo(text: str):
        return text

    with Client(url := postgres.create_database("SQL_ASCII")) as client:
        client.profiles.add("studio")
        job = client.enqueue(echo, {"text": TEXT}, profile="studio", key=TEXT)
        asyncio.run(drain(app, db=url))
        done = client.jobs.get(job.id)
    assert (done.args, done.key, done.result) == ({"text": TEXT}, TEXT, TEXT)


def test_a_latin1_database_gets_no_new_store_and_keeps_one_that_it_has(postgres, monkeypatch):
    url = postgres.create_database("LATIN1")
    assert "has the encoding LATIN1" in str(refusal(db=url))
    with monkeypatch.context() as earlier_release, Client(url) as client:
        earlier_release.setattr(migrate, "_check_encoding", lambda *_: None)
        client.profiles.add("studio")
    with Client(url) as client:
        assert client.enqueue("echo", profile="studio", key="Größe").key == "Größe"
        with pytest.raises(StorageError, match="with the encoding UTF8"):
            client.enqueue("echo", profile="studio", key=TEXT)


@pytest.mark.parametrize(
    "hosts", ["h1,h2", "h1:5433,h2", "[::1]:5433,h2:5434", "%2Frun%2Fpostgresql,h2"]
)
def test_several_hosts_are_read_as_libpq_reads_them(hosts):
    url = f"postgresql://user:a,b%40c@{hosts}/db?target_session_attrs=primary"
    engine = Database(url).engine
    _, ours = engine.dialect.create_connect_args(engine.url)
    del ours["context"]
    assert ours == {"port": ","} | conninfo_to_dict(url)


def test_the_wrong_folder_has_no_store_and_gets_none(tmp_path, monkeypatch):
    monkeypatch.delenv("LEASEWRIGHT_HOME")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NotFound, match="There is no Leasewright store in"):
        Client().jobs.list()
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Not a database. " * 100)
    error = refusal(db=f"sqlite:///{path}")
    assert isinstance(error, StorageError)
    assert "not a database" in str(error)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "Not a database. " * 100


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:hunter2@{closed}/db",
        "postgresql://user:hunter2@{open}/db",
        "postgresql://user@{closed}/db?password=hunter2",
        "postgresql://user:hunter2%2Fx%20hunter2@{closed}/db?bogus=1",
        "postgresql://user:x@hunter2@{closed}/db",
        "postgresql://user:x@127.0.0.1/hunter2@{closed}/db",
        "postgresql://user:hunter2/db",
        "postgresql://user:hunter2,hunter2/db",
        "postgresql://user:hunter2,hunter2@{closed},{open}/db",
        "postgresql://user@{closed},{closed}/db?password=hunter2,hunter2",
        "postgresql://user:hunter2@/db?host=127.0.0.1,127.0.0.1&port=1,2,3",
        "mysql://user:hunter2@{closed}/db",
        "password=hunter2 dbname=db",
    ],
)
def test_no_error_shows_the_database_password(url, postgres):
    ports = {"open": f"127.0.0.1:{postgres.port}", "closed": f"127.0.0.1:{free_port()}"}
    error = refusal(db=url.format(**ports))
    assert "hunter2" not in "".join(traceback.format_exception(error))
