"""Imports the user's app in a process of its own, where a mistake in it can harm no job."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from leasewright.errors import InvalidInput
from leasewright.tasks import sources
from leasewright.tasks.app import registry_of
from leasewright.tasks.loading import cannot_import, load_app

_LOOK_EVERY = 0.2


class Start(NamedTuple):
    """How a process stood before it imported the user's code, which may change all three."""

    folder: Path
    environment: dict[str, str]
    path: list[str]

    @classmethod
    def now(cls) -> "Start":
        return cls(Path.cwd(), dict(os.environ), list(sys.path))


class Trial(NamedTuple):
    problem: str | None
    texts: dict[str, bytes]
    """By path, what it imported."""

    def write(self, path: Path) -> None:
        texts = {name: text.decode("latin-1") for name, text in self.texts.items()}
        path.write_text(json.dumps([self.problem, texts]))

    @classmethod
    def read(cls, path: Path) -> "Trial":
        problem, texts = json.loads(path.read_text())
        return cls(problem, {name: text.encode("latin-1") for name, text in texts.items()})


def run(source: str, changed: list[str], start: Start, give_up: Callable[[], bool]) -> Trial | None:
    """None if it was given up, which is also how an import that hangs comes to an end."""
    with tempfile.TemporaryDirectory() as folder:
        notes = Path(folder, "trial.json")
        notes.write_text(json.dumps({"source": source, "changed": changed, "path": start.path}))
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, notes],
            cwd=start.folder,
            env=start.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            while process.returncode is None:
                try:
                    process.wait(_LOOK_EVERY)
                except subprocess.TimeoutExpired:
                    if give_up():
                        process.kill()
                        return None
        if (answer := notes.with_suffix(".answer")).exists():
            return Trial.read(answer)
    return Trial(f"Importing {source} ended its process with the code {process.returncode}.", {})


def _problem(source: str, changed: list[str]) -> str | None:
    try:
        if not registry_of(load_app(source)).tasks:
            return f"The app of {source} has no tasks."
    except InvalidInput as error:
        return str(error)
    # Those that a task imports only when it runs.
    for path in map(Path, set(changed) - sources.loaded.keys()):
        try:
            if path.exists():
                sources.Loader(path.stem, str(path)).get_code(path.stem)
        except (OSError, SyntaxError, ValueError) as error:
            return str(cannot_import(path.name, error))
    return None


if __name__ == "__main__":
    _notes = Path(sys.argv[1])
    _asked = json.loads(_notes.read_text())
    sys.path[:] = _asked.pop("path")
    Trial(_problem(**_asked), sources.loaded).write(_notes.with_suffix(".answer"))
    os._exit(0)  # The import may have started a thread that never ends.
