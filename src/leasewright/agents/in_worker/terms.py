"""What a tab's job and its agent's server both know. It loads none of the worker's code."""

import re
import socket
from functools import cache
from typing import Any, NamedTuple

from leasewright.model.records import AGENT_TAB

SNAPSHOT_LENGTH = 20_000
ACTION_SECONDS = 45.0
IN_PROGRESS = "in_progress"
"""The `state` of a download, or of a call, that goes on."""
NOT_BEGUN = "not_begun"
"""That of a download whose click was delivered, and whose file may or may not come."""


class Order(NamedTuple):
    action: str
    arguments: dict[str, Any]
    by: float
    """It must not begin after this. `time.monotonic` is the same in a machine's processes."""
    view: int = 0
    """Which of the tab's pages the agent last saw, and so whose refs it means."""

    @property
    def source(self) -> str:
        """What it acts on. Two orders that have the same would download the same."""
        return str(self.arguments.get("url") or f"{self.view} {self.arguments.get('ref')}")

    @property
    def words(self) -> str:
        return f"{self.action} {self.arguments.get('ref') or ''}".strip()


@cache
def tab_task() -> str:
    """Its name has this machine's, since a worker on another could not reach the agent."""
    return AGENT_TAB + re.sub(r"[^A-Za-z0-9.-]", "_", socket.gethostname())[:80]
