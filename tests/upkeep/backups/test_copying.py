"""What a backup holds, and what a restore refuses."""

import json
import stat

import pytest

from leasewright import Conflict, InvalidInput, NotFound, StorageError
from leasewright.blobs.files import BlobStore
from leasewright.store.db import schema
from leasewright.store.runs import artifacts
from leasewright.store.upkeep import transfer
from tests.store.harness import Store
from tests.support.stores import add_signed_in

TEXT = 'tab\t line\n back\\slash \\N "quote" \u00e9 \U0001f98a'


def finish_with_file(store, content="a picture"):
    job = store.enqueue(args={"text": TEXT}, key=content)
    held = store.lease()
    held.claim()
    held.write(artifacts.add, job, file := store.file(content), "collect", None)
    held.succeed(job, TEXT)
    held.release()
    return job, file


@pytest.fixture
def backup(client, tmp_path):
    client.profiles.add("studio")
    (tmp_path / "input.txt").write_text("an input")
    client.enqueue("plain", {"source": tmp_path / "input.txt"}, profile="studio")
    return client.backup(tmp_path / "backup").folder


@pytest.mark.parametrize("target", ["sqlite and folder", "postgresql and s3"])
def test_a_store_comes_back_whole(store, target, elsewhere, site, postgres, request, tmp_path):
    add_signed_in(store.client, site, "shop", proxy="http://me:hunter2@127.0.0.1:9")
    job, _ = finish_with_file(store)
    made = store.client.backup(tmp_path / "backup")
    assert (made.profiles, made.jobs, made.skipped) == (2, 1, [])

    places = {}
    if "s3" in target:
        places = {"db": postgres.create_database(), "blobs": request.getfixturevalue("s3_location")}
    (client := elsewhere(**places)).restore(made.folder)

    new = Store(client, store.clock)
    for table in (schema.jobs, schema.profiles, schema.logins, schema.snapshots, schema.files):
        assert new.rows(table) == store.rows(table)
    assert new.rows(schema.events)[:-1] == store.rows(schema.events)
    assert new.counts() == {("succeeded", None): 1}
    assert client.jobs.fetch(job, tmp_path / "out")[0].read_text() == "a picture"
    assert new.enqueue(args={"text": TEXT}, key="a picture") == job
    # And out again, so that each kind of blob store is also read.
    assert client.backup(tmp_path / "again").blobs == made.blobs


def test_a_backup_is_private_and_has_no_key(client, tmp_path, monkeypatch):
    monkeypatch.delenv("LEASEWRIGHT_KEY")
    with type(client)() as generating:
        generating.profiles.add("studio", proxy="http://me:hunter2@127.0.0.1:9")
        folder = generating.backup(tmp_path / "backup").folder
    key = (tmp_path / "home" / "key").read_bytes().strip()
    assert {path.name for path in folder.iterdir()} == {"backup.json", "database.sqlite3", "blobs"}
    everything = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert key not in everything
    assert b"hunter2" not in everything
    for name in ("database.sqlite3", "blobs"):
        assert stat.S_IMODE((folder / name).stat().st_mode) & 0o077 == 0


def test_a_live_store_is_copied_at_one_moment(store, restored, monkeypatch):
    first = store.enqueue()
    write = transfer._write

    def write_while_work_goes_on(tx, table, rows):
        if table is schema.accounts and "backup" in str(tx.connection.engine.url.database)[-25:]:
            finish_with_file(store)
        write(tx, table, rows)

    monkeypatch.setattr(transfer, "_write", write_while_work_goes_on)
    new = restored()
    assert len(store.jobs.list()) == 2
    assert [(job.id, job.state) for job in new.jobs.list()] == [(first, "queued")]
    assert new.rows(schema.files) == []


def test_a_file_that_is_pruned_meanwhile_starts_the_copy_again(store, tmp_path, monkeypatch):
    finish_with_file(store)
    get = BlobStore.get

    def get_too_late(*args):
        store.clock.advance(3 * 86_400)
        store.client.prune("1d")
        get(*args)

    monkeypatch.setattr(BlobStore, "get", get_too_late)
    made = store.client.backup(tmp_path / "backup")
    assert (made.jobs, made.blobs) == (0, 0)
    assert store.client.check_backup(made.folder) == made


def test_a_lost_file_fails_the_backup_unless_it_may_be_skipped(store, elsewhere, tmp_path):
    _, lost = finish_with_file(store)
    kept, _ = finish_with_file(store, "another")
    store.backend.blobs.delete(lost.blob)
    with pytest.raises(StorageError, match=r"No backup was made.*--skip-damaged"):
        store.client.backup(tmp_path / "backup")
    assert list((tmp_path / "backup").iterdir()) == []

    assert store.client.backup(tmp_path / "backup", skip_damaged=True).skipped == [lost.blob]
    (client := elsewhere()).restore(tmp_path / "backup")
    assert client.jobs.fetch(kept, tmp_path / "out")[0].read_text() == "another"


def test_a_backup_overwrites_nothing(client, backup):
    for taken in (backup, backup / "backup.json"):
        with pytest.raises(Conflict, match="not an empty folder"):
            client.backup(taken)
    assert client.check_backup(backup).jobs == 1


@pytest.mark.parametrize("name", ["with space %41 ?#", "\u00e9t\u00e9"])
def test_any_folder_name_will_do(client, backup, elsewhere, tmp_path, name):
    made = client.backup(tmp_path / name / name)
    assert elsewhere().restore(made.folder).backup.jobs == 1


@pytest.mark.parametrize(("key", "words"), [("another key " * 4, "is another"), (None, "no key")])
def test_a_restore_needs_the_key(backup, elsewhere, tmp_path, monkeypatch, key, words):
    monkeypatch.delenv("LEASEWRIGHT_KEY")
    with pytest.raises(InvalidInput, match=f"{words}.*LEASEWRIGHT_KEY"):
        elsewhere(key=key).restore(backup)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("pattern", ["backup.json", "database.sqlite3", "blobs/*/*"])
@pytest.mark.parametrize("harm", ["cut", "deleted"])
def test_a_damaged_backup_is_refused(backup, elsewhere, tmp_path, pattern, harm):
    (path,) = backup.glob(pattern)
    if harm == "cut":
        path.write_bytes(path.read_bytes()[:-2])
    else:
        path.unlink()
    client = elsewhere()
    for use in (client.check_backup, client.restore):
        with pytest.raises(StorageError, match=f"is damaged.*{path.name}"):
            use(backup)
    assert not (tmp_path / "new" / "store.db").exists()


def test_what_is_no_backup_of_this_release_is_refused(backup, elsewhere, tmp_path):
    with pytest.raises(NotFound, match="no backup"):
        elsewhere().restore(tmp_path / "absent")
    manifest = backup / "backup.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(StorageError, match="newer release"):
        elsewhere().restore(backup)


def test_only_an_empty_store_is_filled(store, tmp_path):
    store.client.backup(tmp_path / "backup")
    store.enqueue()
    before = store.dump()
    with pytest.raises(Conflict, match="already has profiles or jobs"):
        store.client.restore(tmp_path / "backup")
    assert store.dump() == before


def test_the_old_blob_store_may_be_used_again_and_a_strangers_not(backup, elsewhere, tmp_path):
    elsewhere("stranger").profiles.add("theirs")
    with pytest.raises(Conflict, match="blob store of another database"):
        elsewhere(blobs=str(tmp_path / "stranger" / "blobs")).restore(backup)
    assert elsewhere(blobs=str(tmp_path / "home" / "blobs")).restore(backup).backup.blobs == 1


def test_a_restore_that_was_cut_short_can_be_repeated(backup, elsewhere, monkeypatch):
    def fail(*_):
        raise StorageError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr("leasewright.store.upkeep.after_restore.mark", fail)
        with pytest.raises(StorageError, match="full"):
            elsewhere().restore(backup)
    # No job may be there to run that has not been marked.
    assert elsewhere().jobs.list() == []
    assert elsewhere().restore(backup).undecided == 1


def test_a_batch_comes_back_with_its_rows_and_what_waits_for_it(store, elsewhere, tmp_path):
    (sheet := tmp_path / "orders.csv").write_text("No,text\n007,a fox\n")
    options = {"profile": "studio", "batch": "may", "key_column": "No"}
    (row,) = store.client.enqueue_file("plain", sheet, **options)
    waiting = store.enqueue(after=row.id, after_batch="may")
    (client := elsewhere()).restore(store.client.backup(tmp_path / "backup").folder, settle=0)

    assert not client.enqueue_file("plain", sheet, **options)[0].new
    held = Store(client, store.clock).lease()
    assert held.claim() == [row.id]
    held.succeed(row.id)
    assert held.claim() == [waiting]
