"""Tells the person which phase runs, and which would have been too slow for a worker."""

import contextlib
import logging
import time
from collections.abc import Iterator

from leasewright.model.profile_state import Lease
from leasewright.model.records import Phase
from leasewright.model.work import Claimed
from leasewright.tasks.options import Options
from leasewright.worker.tracing import Tracing

log = logging.getLogger("leasewright.worker")


class Narration(Tracing):
    def __init__(self, declared: Options) -> None:
        super().__init__()
        self._declared = declared

    @contextlib.contextmanager
    def span(self, phase: Phase, job: Claimed, lease: Lease) -> Iterator[None]:
        log.info("%s", phase)
        started, limit = time.monotonic(), self._declared.timeout
        if self._declared.lock and phase in (Phase.ENTER, Phase.SUBMIT):
            limit = min(limit, self._declared.lock_timeout)
        with super().span(phase, job, lease):
            yield
        if (took := time.monotonic() - started) > limit:
            log.warning("%s took %.0f s. A worker would stop it after %g s.", phase, took, limit)
