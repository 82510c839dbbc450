"""What the server needs of a client beyond the public API: its callers, and what its pages show."""

import copy
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from leasewright.client.client import Client
from leasewright.client.connection import Connection
from leasewright.client.jobs import actions as job_actions
from leasewright.errors import NotFound
from leasewright.model.access import TokenRecord
from leasewright.model.records import BatchProblem, Event, JobRecord, ProfileRecord, TaskRecord
from leasewright.model.secret_arguments import Carrying, is_sealed, secret_names
from leasewright.model.values import check_name
from leasewright.sheets.export.rows import BatchReader
from leasewright.sheets.sending.memory import Memory
from leasewright.sheets.sending.preview import Choices, Preview
from leasewright.store import access_tokens, scope
from leasewright.store.changes import decisions, edits
from leasewright.store.jobs import batches, enqueue, secret_arguments
from leasewright.store.leases import leases
from leasewright.store.profiles import backlogs
from leasewright.store.views import attention, batch_views, events, job_views, overview, queue_scan
from leasewright.store.views.job_views import Filter
from leasewright.tasks.app import App, registry_of


class Callers:
    """`own_token` is the server's."""

    def __init__(self, client: Client, own_token: str) -> None:
        self._client, self._connection, self._own = client, client._connection, own_token

    def by_token(self, token: str) -> TokenRecord | None:
        return self._connection.db.read(access_tokens.by_token, token)

    def by_cookie(self, cookie: str) -> TokenRecord | None:
        return self._connection.db.read(access_tokens.by_cookie, cookie, self._own)

    def sign_in(self, cookie: str, token: str, is_servers_own: bool, seconds: float) -> None:
        self._connection.db.write(access_tokens.sign_in, cookie, token, is_servers_own, seconds)

    def sign_out(self, cookie: str) -> None:
        self._connection.db.write(access_tokens.sign_out, cookie, self._own)

    def client_for(self, caller: TokenRecord) -> Client:
        """Its events name the caller, and it sees only what the caller may. Do not close it."""
        backend, client = self._connection.backend(), copy.copy(self._client)
        limit = backend.db.read(scope.of_tags, caller.tags) if caller.tags else None
        client._use(Connection(backend.settings, backend.acting(caller.name, limit)))
        return client


class ControlRoom:
    def __init__(self, client: Client) -> None:
        self._client, self._backend = client, client._connection.backend()
        self._db = self._backend.db

    def protect_secrets(self, app: App | None) -> None:
        """Those of the app's tasks, and of the tasks that workers have offered."""
        names = {task.name: secret_names(task.arguments) for task in self._client.tasks()}
        for name, spec in registry_of(app).tasks.items() if app else ():
            names[name] = names.get(name, frozenset()) | spec.arguments.secrets
        secret_arguments.protect(self._db, names)

    def end_expired_leases(self) -> None:
        """As a worker would, so that a dead one's jobs do not go on reading as running."""
        if self._db.read_indexed(queue_scan.has_expired_lease):
            self._db.write(leases.expire_all)

    def require(self, kind: str, name: Any) -> None:
        """Raise `NotFound` unless there is such a job, batch, profile or account in scope."""
        if kind == "batch":
            self._db.read(batches.one, check_name(kind, name))
        else:
            getattr(self._client, f"{kind}s").get(name)

    def attention(self) -> attention.Attention:
        return self._db.read(attention.read)

    def profile_page(self, **wanted: Any) -> list[ProfileRecord]:
        return self._db.read(overview.profile_page, **wanted)

    def impact(self, profiles: Collection[str], keeping: Collection[str] = ()) -> backlogs.Impact:
        return self._db.read(backlogs.of_losing, profiles, keeping)

    def job_page(self, wanted: Filter, limit: int) -> list[JobRecord]:
        """Newest first, but for the job whose id is searched for."""
        if (profile := wanted.get("backlog_of")) is not None:
            self.require("profile", profile)
        id = job_views.id_in(wanted.get("search") or "")
        found = self._db.read(job_views.listed, wanted, limit + (id is not None))
        first = []
        if id is not None and wanted.get("before") is None:
            first = self._db.read(job_views.listed, wanted | {"ids": [id]}, 1)
        return [*first, *(job for job in found if job.id != id)][:limit]

    def count(self, verb: str, wanted: Filter, cause: str | None) -> int:
        if verb == "cancel":
            return len(job_actions.to_cancel(self._db, wanted))
        return len(job_actions.to_retry(self._db, wanted, cause))

    def cancel(self, wanted: Filter, at_most: int | None) -> int:
        return job_actions.cancel(self._db, wanted, at_most=at_most)

    def retry(self, wanted: Filter, cause: str | None, at_most: int | None) -> int:
        return job_actions.retry(self._db, wanted, cause=cause, at_most=at_most)

    def has_key(self, key: str) -> bool:
        return self._db.read_indexed(enqueue.has_key, key)

    def hidden_arguments(self, id: int, task: str) -> dict[str, Any]:
        """A job's files and secrets, which no page can hold, as `enqueue` takes them."""
        page, _ = self._db.read_indexed(edits.read, [id], 0)
        if not page or page[0].row.pruned or page[0].job.task != task:
            raise NotFound(f"There is no job {id} of task {task} to take files and secrets from.")
        stored, clear = json.loads(page[0].row.args), json.loads(page[0].job.args)
        carried = page[0].job.carried
        secrets = {
            name: Carrying(clear[name], carried) for name in stored if is_sealed(stored[name])
        }
        return {**page[0].job.files, **secrets}

    def has_receipt_by_hand(self, job: JobRecord) -> bool:
        return self._db.read(decisions.has_receipt_by_hand, job)

    def upstream(self, id: int, after: int, limit: int) -> list[JobRecord]:
        return self._db.read(job_views.awaited_by, id, after, limit)

    def downstream(self, id: int, after: int, limit: int) -> list[JobRecord]:
        return self._db.read(job_views.waiting_for, id, after, limit)

    def job_history(self, id: int, limit: int) -> tuple[list[Event], float]:
        """With the database's time."""
        return self._db.read(lambda tx: (events.listed(tx, job=id, limit=limit), tx.now))

    def account_history(
        self, account: str, before: int | None, limit: int
    ) -> tuple[overview.History, float]:
        """With the database's time."""
        return self._db.read(
            lambda tx: (overview.account_history(tx, account, before, limit), tx.now)
        )

    def before_starts(
        self,
        accounts: Collection[str],
        own: Sequence[Event],
        account_kinds: Collection[str],
        store_kinds: Collection[str],
    ) -> list[Event]:
        return self._db.read(overview.before_starts, accounts, own, account_kinds, store_kinds)

    def batch_reader(self, name: str) -> BatchReader:
        return BatchReader(self._db, check_name("batch", name))

    def batch_failures(self, name: str, most: int) -> list[BatchProblem]:
        return self._db.read(batch_views.failures, name, most)

    def is_batch_name_taken(self, name: str) -> bool:
        """By any batch, even one that the caller may not see."""
        return self._db.read(batches.find, name) is not None

    def remembered(self, batch: str | None, task: str) -> Memory:
        return Memory(self._backend, batch, task)

    def preview(
        self, task: TaskRecord, path: Path, earlier: Memory, wishes: Choices, **reading: Any
    ) -> Preview:
        return Preview(self._backend, task.name, task.arguments, path, earlier, wishes, **reading)
