"""Saved logins and their snapshots."""

import pytest

from leasewright.errors import NotFound
from leasewright.model import limits
from leasewright.store.profiles import logins
from leasewright.store.profiles.logins import Sealed

pytestmark = pytest.mark.quick


def test_saves_are_ordered_by_token_and_then_by_sequence(store):
    held = store.lease()
    held.write(logins.save_login, 1, Sealed(b"first", b"storage"))
    held.write(logins.save_login, 9, Sealed(b"newest"))
    held.write(logins.save_login, 5, Sealed(b"late"))
    held.write(logins.save_snapshot, 6, store.file("late"), Sealed(), True)
    assert store.db.read(logins.load, "studio") == (None, Sealed(b"newest", b"storage"))
    held.release()
    store.lease().write(logins.save_login, 1, Sealed(b"next lease"))
    assert store.db.read(logins.load, "studio").sealed.cookies == b"next lease"


def test_the_last_signed_in_snapshot_outlives_any_number_of_others(store):
    held, good = store.lease(), store.file("good")
    held.write(logins.save_snapshot, 1, store.file("older"), Sealed(), True)
    held.write(logins.save_snapshot, 2, good, Sealed(b"good"), True)
    for sequence in range(3, 11):
        held.write(logins.save_snapshot, sequence, store.file("out"), Sealed(b"out", b"x"), False)

    kept = store.db.read(logins.history, "studio")
    assert [each.signed_in for each in kept] == [False] * limits.SNAPSHOTS_KEPT + [True]
    assert kept[0].current
    with pytest.raises(NotFound, match="no snapshot 1"):
        store.db.read(logins.choose_snapshot, "studio", 1)
    chosen, _ = store.db.read(logins.choose_snapshot, "studio", None)
    held.write(logins.roll_back, chosen)
    assert store.db.read(logins.load, "studio") == (good.blob, Sealed(b"good"))
