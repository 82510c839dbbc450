"""What the server and the agents' tools need of a client to edit a job and send it again."""

from typing import Any

from leasewright.client.client import Client
from leasewright.client.jobs import mending
from leasewright.client.jobs.filters import check_id
from leasewright.errors import InvalidInput
from leasewright.model import declared
from leasewright.model.job_options import Placement
from leasewright.model.records import State
from leasewright.model.secrets import MASK
from leasewright.model.values import clip
from leasewright.store.changes import mending as stored
from leasewright.store.changes.mending import Sent, Standing
from leasewright.store.changes.mending import Way as Way
from leasewright.store.jobs import enqueue
from leasewright.tasks.app import App

_ENDED_BADLY = (State.FAILED, State.CANCELLED)
_OPTIONS = declared.fields(Placement)


class Mending:
    def __init__(self, client: Client) -> None:
        self._client, self._backend = client, client._connection.backend()

    def standing(self, id: int) -> Standing:
        return self._backend.db.read_indexed(stored.standing, check_id(id))

    def owner_of(self, key: str) -> int | None:
        owners = self._backend.db.read_indexed(enqueue.key_owners, [clip(key)])
        return next((id for id, _ in owners.values()), None)

    def send_again(
        self,
        id: int,
        changes: mending.Changes,
        app: App | None = None,
        *,
        seen: str | None = None,
        pay_again: bool = False,
    ) -> Sent:
        """`seen` is the version of the job that the changes were made to."""
        return mending.send_again(self._backend, check_id(id), changes, app, seen, pay_again)

    def instead_of_copy(
        self, id: int, fields: dict[str, Any], app: App | None, pay_again: bool
    ) -> Sent | None:
        """Take a request for a copy of a job, as `enqueue` would get it, if it repeats that work.

        It does if the job failed or was cancelled, or if another such request has just mended it.
        """
        job, earlier = self._client.jobs.get(id), self.standing(id).earlier.values()
        mended = id in earlier and not pay_again
        if fields["task"] != job.task or not (job.state in _ENDED_BADLY or mended):
            return None
        key = fields["key"]
        if key is not None and self.owner_of(key) not in (None, id, *earlier):
            return None  # The key's own job is the answer, and nothing is added.
        place = {"batch": job.batch, "after_batch": job.after_batch}
        moved = any(
            fields[name] and fields[name].casefold() != (own or "").casefold()
            for name, own in place.items()
        )
        if moved or not set(job.after).issuperset(fields["after"] or ()):
            raise InvalidInput(
                f"Job {id} is sent again in its own batch, and waits for what it waited for. "
                "Leave out batch, after and after_batch."
            )
        options = {name: fields[name] for name in _OPTIONS} | ({} if key is None else {"key": key})
        shown = [name for name, each in job.args.items() if each != MASK]
        changes = mending.Changes(fields["args"], mending.left_out(shown, fields["args"]), options)
        return self.send_again(id, changes, app, pay_again=pay_again)
