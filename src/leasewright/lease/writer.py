"""Fenced writes under one lease."""

import asyncio
from collections.abc import Callable
from typing import Any, Concatenate, TypeVar

from leasewright.lease.committer import Committer
from leasewright.lease.heartbeat import Trust
from leasewright.store import runs
from leasewright.store.fence import Fenced, Together, Write

T = TypeVar("T")


class Writer:
    """`job` names the job that a write is about, for the record of a refusal."""

    def __init__(self, committer: Committer, trust: Trust) -> None:
        self._committer = committer
        self.trust = trust
        self.lease = trust.lease

    async def write(
        self, work: Callable[Concatenate[Fenced, ...], T], *args: Any, job: int | None = None
    ) -> T:
        """Return once it is committed and the lease still holds, or raise `LeaseLost`."""
        result = await self.submit(work, *args, job=job)
        self.trust.ensure()
        return result

    def submit(
        self,
        work: Callable[Concatenate[Fenced, ...], T] | Together[Any, T],
        *args: Any,
        job: int | None = None,
    ) -> asyncio.Future[T]:
        return self._committer.submit(
            self.trust, Write(self.lease, self.lease.now(), work, args, job)
        )

    def post(
        self, work: Callable[Concatenate[Fenced, ...], object], *args: Any, job: int | None = None
    ) -> None:
        """Write without waiting. It commits before, or with, any later write."""
        self._committer.post(self.trust, Write(self.lease, self.lease.now(), work, args, job))

    def note(self, kind: str, job: int | None = None, /, **data: Any) -> None:
        """Append an event."""
        self.post(runs.note, job, kind, data, job=job)
