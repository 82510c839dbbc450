"""Puts a tab's downloads in the agent's folder. It loads none of the worker's code."""

import itertools
import threading
from collections.abc import Iterable
from pathlib import Path

from leasewright.agents.permissions import Permissions
from leasewright.blobs.disk import disk_errors, replace, staged
from leasewright.model.artifact_names import plain_name
from leasewright.system import files

_choosing = threading.Lock()


def hand_over(permissions: Permissions, job: int, name: str, chunks: Iterable[bytes]) -> Path:
    """Write the file whole, under a name that nothing there has: another store had this id too."""
    folder = permissions.path(f"job-{job}")
    with disk_errors(f"write to {folder}"):
        folder.mkdir(exist_ok=True)
        with staged(folder, chunks) as partial, _choosing:
            paths = (
                folder / files.local_name(plain_name(name, copy)) for copy in itertools.count(1)
            )
            free = next(each for each in paths if not (each.exists() or each.is_symlink()))
            replace(partial, path := permissions.path(free))
    return path
