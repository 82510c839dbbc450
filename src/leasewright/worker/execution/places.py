"""`Places`: lets the next job configure while the site finishes the one that has its place."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection

from leasewright.lease.active_lease import ActiveLease
from leasewright.store.runs import places, renders

# A form that has stood open for longer may have expired.
LONGEST_WAIT = 60.0
# Other processes free places too, as when a person cancels a job.
_LOOK_EVERY = 1.0
_WORTH_STAYING, _MARGIN = 90.0, 10.0


class Places:
    """Those that an account's `max_pending` allows."""

    def __init__(
        self,
        held: ActiveLease,
        flows: Collection[str],
        may_wait: Callable[[], bool],
        on_free: Callable[[], None],
    ) -> None:
        self.stay_until = 0.0
        """Until this monotonic time, a place is about to be free."""
        self._held, self._flows = held, flows
        self._may_wait, self._on_free = may_wait, on_free
        self._waiters: list[asyncio.Event] = []

    async def take(self, job: int) -> str | None:
        """Return once the job has a place, or with why it is to go back to the queue."""
        held, deadline = self._held, time.monotonic() + LONGEST_WAIT
        # Only a job that has waited can have been overtaken.
        rivals: Collection[str] = ()
        self._waiters.append(changed := asyncio.Event())
        try:
            while found := await held.writer.write(
                places.take, job, held.revision, rivals, job=job
            ):
                if not (found.awaited and self._may_wait() and time.monotonic() < deadline):
                    return found.cause
                if not rivals:
                    text = f"It is ready to enter, and waits for {found.awaited}"
                    held.writer.note("place_queued", job, why=text)
                    rivals = self._flows
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_EVERY):
                        await changed.wait()
                changed.clear()
        finally:
            self._waiters.remove(changed)
        return None

    def expect_result(self, seconds: float) -> None:
        """A browser that is still open by then spares the next job its launch and its check."""
        if self._held.profile.has_max_pending and seconds <= _WORTH_STAYING:
            self.stay_until = max(self.stay_until, time.monotonic() + seconds + _MARGIN)

    def end_render(self, job: int, took: float | None, *, ready: bool) -> None:
        """A job whose result is `ready` has no place while it is collected."""
        frees_place = ready and self._held.profile.has_max_pending
        if frees_place or took is not None:
            self._held.writer.post(renders.end, job, took, frees_place, job=job)
        if frees_place:
            self.look_again()
            self._on_free()

    def look_again(self) -> None:
        for changed in self._waiters:
            changed.set()
