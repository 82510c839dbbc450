import contextlib

import pytest

from leasewright import Client
from tests.cli.conftest import cli, folder
from tests.store.harness import Store, store

__all__ = ["cli", "folder", "store"]


@pytest.fixture(autouse=True)
def same_key_everywhere(monkeypatch, isolated_environment):
    monkeypatch.setenv("LEASEWRIGHT_KEY", "the key of the store " * 2)


@pytest.fixture
def elsewhere(tmp_path):
    """Makes clients of stores that do not exist yet."""
    with contextlib.ExitStack() as stack:

        def make(name="new", db=None, **options):
            db = db or f"sqlite:///{tmp_path / name / 'store.db'}"
            return stack.enter_context(Client(db, home=tmp_path / name, **options))

        yield make


@pytest.fixture
def restored(store, elsewhere, tmp_path):
    """Backs the store up, and gives the store that is restored from that."""

    def restore(settle=0):
        store.client.backup(tmp_path / "backup")
        (client := elsewhere()).restore(tmp_path / "backup", settle=settle)
        return Store(client, store.clock)

    return restore
