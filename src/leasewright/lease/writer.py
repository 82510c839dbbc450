"""Fenced writes under one lease."""

import asyncio
from collections.abc import Callable
from typing import Any, Concatenate, TypeVar

from leasewright.lease.committer import Committer
from leasewright.lease.heartbeat import LeaseValidity
from leasewright.store.fence import BatchedWrite, FencedTx, Write
from leasewright.store.runs import runs

T = TypeVar("T")


class FencedWriter:
    """`job` names the job that a write is about, for the record of a refusal."""

    def __init__(self, committer: Committer, validity: LeaseValidity) -> None:
        self._committer = committer
        self.validity = validity
        self.lease = validity.lease

    async def write(
        self, work: Callable[Concatenate[FencedTx, ...], T], *args: Any, job: int | None = None
    ) -> T:
        """Return once it is committed and the lease still holds, or raise `LeaseLost`."""
        result = await self.submit(work, *args, job=job)
        self.validity.ensure()
        return result

    def submit(
        self,
        work: Callable[Concatenate[FencedTx, ...], T] | BatchedWrite[Any, T],
        *args: Any,
        job: int | None = None,
    ) -> asyncio.Future[T]:
        return self._committer.submit(
            self.validity, Write(self.lease, self.lease.now(), work, args, job)
        )

    def post(
        self, work: Callable[Concatenate[FencedTx, ...], object], *args: Any, job: int | None = None
    ) -> None:
        """Write without waiting. It commits before, or with, any later write."""
        self._committer.post(self.validity, Write(self.lease, self.lease.now(), work, args, job))

    def note(self, kind: str, job: int | None = None, /, **data: Any) -> None:
        """Append an event."""
        self.post(runs.note, job, kind, data, job=job)
