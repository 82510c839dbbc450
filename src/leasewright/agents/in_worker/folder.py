"""Puts a job's files in the agent's folder. It loads none of the worker's code."""

import itertools
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from leasewright.agents.permissions import Permissions
from leasewright.blobs.disk import disk_errors, replace, staged
from leasewright.blobs.files import digest_file
from leasewright.model.artifact_names import plain_name
from leasewright.model.records import Artifact
from leasewright.system import files

_choosing = threading.Lock()


def hand_over(permissions: Permissions, job: int, name: str, chunks: Iterable[bytes]) -> Path:
    """Write the file whole, under a name that nothing there has: another store had this id too."""
    folder = permissions.path(f"job-{job}")
    with disk_errors(f"write to {folder}"):
        folder.mkdir(exist_ok=True)
        with staged(folder, chunks) as partial, _choosing:
            free = next(itertools.filterfalse(os.path.lexists, _paths(folder, name)))
            replace(partial, path := permissions.path(free))
    return path


def handed_over(permissions: Permissions, job: int, artifact: Artifact) -> Path | None:
    """The copy that is there already. Its name alone would not show that it is this file."""
    paths = _paths(permissions.path(f"job-{job}"), artifact.name)
    for path in itertools.takewhile(os.path.lexists, paths):
        alike = path.is_file() and not path.is_symlink() and path.stat().st_size == artifact.size
        if alike and digest_file(path)[0] == artifact.sha256:
            return path
    return None


def _paths(folder: Path, name: str) -> Iterator[Path]:
    return (folder / files.local_name(plain_name(name, copy)) for copy in itertools.count(1))
