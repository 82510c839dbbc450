"""Keeps each task's last recording, so that another step can be chosen without paying again."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from leasewright.authoring.recording.steps import Steps
from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors, write_atomically
from leasewright.errors import NotFound

_PURPOSE = "recording"


@dataclass
class Kept:
    read: Steps
    profile: str
    text: str = ""
    """The task file that was last made of it."""


_KEPT = TypeAdapter(Kept)


def save(backend: Backend, task: str, kept: Kept) -> None:
    """Encrypted, since an address may hold a token."""
    path = _path(backend, task)
    backend.settings.make_home()
    with disk_errors(f"keep the recording in {path}"):
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, [backend.seal(_KEPT.dump_python(kept), _PURPOSE)])


def load(backend: Backend, task: str) -> Kept:
    try:
        return _KEPT.validate_python(backend.unseal(_path(backend, task).read_bytes(), _PURPOSE))
    except (FileNotFoundError, ValidationError):
        raise NotFound(
            f"No recording of a task named {task} is kept here.",
            hint="Give the --name under which you recorded it.",
        ) from None


def _path(backend: Backend, task: str) -> Path:
    return backend.settings.home / "recordings" / f"{task}.sealed"
