"""Watching holders of a lease from outside."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from sqlalchemy import update

from leasewright.store.db.schema import accounts
from leasewright.store.leases import renewal_notes
from leasewright.store.profiles import profile_states
from tests.support.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"


def profile_state(client, profile="studio"):
    return client._connection.db.read(profile_states.one, profile)


def change_account(client, **columns):
    client._connection.db.write(lambda tx: tx.run(update(accounts).values(columns)))


def expire_lease(client, monkeypatch):
    # A holder whose write was slow has left a note, which would renew the lease.
    monkeypatch.setattr(renewal_notes, "enter", lambda tx: None)
    change_account(client, expires_at=1)


def visits(site, path):
    return [visit for visit in site.requests if visit.path == path]


def assert_second_waits(client, site, first):
    """While the site keeps the first holder's request, a second must queue and send nothing."""
    first.wait()
    until(lambda: profile_state(client).wanted_by or len(visits(site, first.path)) > 1)
    assert len(visits(site, first.path)) == 1
    first.release()


@contextlib.contextmanager
def python(*arguments, cwd=None, **env):
    """A Python process that is killed, with its group, on the way out."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **env},
        stdin=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
