"""The worker inside an MCP server."""

from collections.abc import Collection

from leasewright.agents.in_worker.task import with_agent_tabs
from leasewright.lease.holder import default_name
from leasewright.tasks.app import App, Registry, registry_of
from leasewright.worker.worker import Worker

NAME_PREFIX = "mcp@"


class AgentsWorker(Worker):
    """It serves only the profiles that its agent may use, needs no tasks, and keeps no schedule."""

    _keeps_schedules = False

    def __init__(
        self, app: App, profiles: Collection[str], *, lease_ttl: float, headless: bool
    ) -> None:
        name = NAME_PREFIX + default_name()
        super().__init__(app, name=name, lease_ttl=lease_ttl, headless=headless)
        self._only_profiles = frozenset(profiles)

    def _registry_for(self, app: App) -> Registry:
        return with_agent_tabs(registry_of(app))
