"""What a tab's job and its agent's server both know. It loads none of the worker's code."""

import re
import socket
from functools import cache

from leasewright.model.records import AGENT_TAB

SNAPSHOT_LENGTH = 20_000
ACTION_SECONDS = 45.0
DOWNLOAD_SECONDS = 900.0


@cache
def tab_task() -> str:
    """Its name has this machine's, since a worker on another could not reach the agent."""
    return AGENT_TAB + re.sub(r"[^A-Za-z0-9.-]", "_", socket.gethostname())[:80]
