"""The worker that MCP servers start, which stays until they have gone and their work is done."""

import contextlib
from collections.abc import Container, Sequence

from leasewright.agents.in_worker.task import with_agent_tabs
from leasewright.agents.presence import NAME_PREFIX, Mark, Presence
from leasewright.errors import TimedOut
from leasewright.lease.holder import default_name
from leasewright.model import routes
from leasewright.model.records import AGENT_TAB, WorkerRecord
from leasewright.tasks.app import App, Registry, registry_of
from leasewright.worker.worker import Worker

# A job that has run for this long may keep the lease from the next worker for much longer.
_LONG_JOB = 5.0


class AgentsWork:
    """What such a worker takes, which depends on which servers are there."""

    def __init__(self, profiles: Sequence[str], presence: Presence, group: str, mark: Mark) -> None:
        self.profiles = frozenset(profiles)
        self._presence, self._group, self._mark = presence, group, mark
        self._keeps_lease = self._replaced = False

    def look(self, longest_job: float) -> bool:
        self._keeps_lease = longest_job > _LONG_JOB
        self._presence.sweep()
        return self._has_servers()

    def takes(self, route: str, lane: str) -> bool:
        if routes.is_submitted(route) or self._has_servers():
            return True
        is_tab = routes.split_lane(lane)[0].startswith(AGENT_TAB)
        if self._replaced:
            # The client was restarted with other code or settings, and has a new worker for them.
            return is_tab and self._keeps_lease
        # Whoever closes the last client does not expect a batch to go on spending, unseen.
        return is_tab or routes.is_agents(lane)

    def left_to_others(self, workers: Sequence[WorkerRecord]) -> Container[str]:
        lasting = (each for each in workers if not each.name.startswith(NAME_PREFIX))
        return {task for each in lasting if not each.stopping for task in each.tasks}

    def leave(self) -> bool:
        with contextlib.suppress(OSError, TimedOut), self._presence.turn():
            if self._has_servers():
                return False
            self._mark.close()
        return True

    def _has_servers(self) -> bool:
        # Read afresh, since a server makes itself known just before it sends its first job.
        if groups := self._presence.groups("server"):
            self._replaced = self._group not in groups
        return self._group in groups


class AgentsWorker(Worker):
    """It needs no tasks, and keeps no schedule."""

    _keeps_schedules = False
    _starts_driver = True

    def __init__(self, app: App, work: AgentsWork, *, lease_ttl: float, headless: bool) -> None:
        name = NAME_PREFIX + default_name()
        super().__init__(app, name=name, lease_ttl=lease_ttl, headless=headless)
        self._filter = work

    def _registry_for(self, app: App) -> Registry:
        return with_agent_tabs(registry_of(app))
