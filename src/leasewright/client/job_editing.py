"""The methods of `client.jobs` that change a job's arguments."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from leasewright.client.connection import Connection, threaded
from leasewright.client.deferred import job_edits
from leasewright.client.job_filter import check_id, job_filter
from leasewright.model.records import JobRecord
from leasewright.store.views import job_views

if TYPE_CHECKING:
    from leasewright.tasks.app import App


class JobEditing:
    _connection: Connection

    def edit(
        self,
        id: int,
        args: Mapping[str, Any] | None = None,
        *,
        unset: Collection[str] = (),
        app: App | None = None,
    ) -> JobRecord:
        """Set these arguments and remove those in `unset`. With `app`, they are checked at once.

        The job must not be running, have succeeded or possibly be submitted. Its state stays as it
        is, so one that failed or was cancelled still needs `retry`.
        """
        self.edit_many([id], args, unset=unset, app=app)
        return self._connection.db.read_indexed(job_views.get, [id])[0]

    def edit_many(
        self,
        ids: Iterable[int],
        args: Mapping[str, Any] | None = None,
        *,
        unset: Collection[str] = (),
        app: App | None = None,
    ) -> job_edits.Edited:
        """All of them, or none."""
        checked, edit = {*map(check_id, ids)}, job_edits.Edit(args, unset)
        return job_edits.by_ids(self._connection.backend(), checked, edit, app)

    def edit_all(
        self,
        args: Mapping[str, Any] | None = None,
        *,
        unset: Collection[str] = (),
        app: App | None = None,
        if_refused: bool = False,
        state: str | None = None,
        reason: str | None = None,
        task: str | None = None,
        profile: str | None = None,
        account: str | None = None,
        search: str | None = None,
        batch: str | None = None,
    ) -> job_edits.Edited:
        """Edit the jobs that fit and can be. With no `state`: the queued, blocked and failed ones.

        With `if_refused`, only those that `app` refuses as they are, and accepts once edited.
        """
        wanted = job_filter(state, reason, task, profile, account, search, batch)
        backend = self._connection.backend()
        return job_edits.by_filter(backend, wanted, job_edits.Edit(args, unset), app, if_refused)


class AsyncJobEditing:
    edit = threaded(JobEditing.edit)
    edit_many = threaded(JobEditing.edit_many)
    edit_all = threaded(JobEditing.edit_all)
