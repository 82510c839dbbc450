"""How MCP servers and the worker that they have started know that the others are there.

Each keeps a file locked, in a folder that is for one command. The system ends the lock however
its process ends. A worker and the servers that rely on it form a *group*, named in their files.
"""

import contextlib
import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from leasewright.errors import TimedOut
from leasewright.system import files

NAME_PREFIX = "mcp@"
"""The name of such a worker starts with this."""

_PAUSE = 0.01
_LONGEST_TURN = 90.0


@dataclass(frozen=True, kw_only=True)
class Orders:
    source: str | None
    profiles: list[str]
    lease_ttl: float
    headless: bool
    path: list[str]
    """For `sys.path`."""
    texts: Mapping[str, bytes]
    """The code as the server imported it, so that the worker runs what the agent was told of."""

    def write(self, file: Path) -> None:
        texts = {name: text.decode("latin-1") for name, text in self.texts.items()}
        file.write_text(json.dumps(asdict(self) | {"texts": texts}))

    @classmethod
    def read(cls, file: Path) -> Self:
        found = json.loads(file.read_text())
        texts = {name: text.encode("latin-1") for name, text in found["texts"].items()}
        return cls(**found | {"texts": texts})


class Mark:
    """A file that this process keeps locked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def take(self) -> bool:
        if self._descriptor is None:
            self._descriptor = files.try_lock(self._path)
        return self._descriptor is not None

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


class Presence:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def new_server(self, group: str) -> Mark:
        return Mark(self.folder / f"{group}.{secrets.token_hex(8)}.server")

    def worker(self, group: str) -> Mark:
        return Mark(self.folder / f"{group}.worker")

    def orders(self, group: str) -> Path:
        """What a worker is to run. It deletes this file once it has its mark."""
        return self.folder / f"{group}.orders"

    def failure(self, group: str) -> Path:
        """Why the group's last worker could not go on."""
        return self.folder / f"{group}.failure"

    def groups(self, kind: str) -> set[str]:
        """Those that had a `server`, or a `worker`, at the last sweep or have had one since."""
        return {each.name.partition(".")[0] for each in self.folder.glob(f"*.{kind}")}

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Sweep, and keep all others from doing so. Take a mark only in a turn."""
        turn, give_up = self._turn(), time.monotonic() + _LONGEST_TURN
        while not turn.take():
            if time.monotonic() > give_up:
                raise TimedOut(f"Another MCP server keeps {self.folder} locked. Is it suspended?")
            time.sleep(_PAUSE)
        with contextlib.closing(turn):
            self._sweep()
            yield

    def sweep(self) -> None:
        """Unless another is doing so."""
        with contextlib.suppress(OSError), contextlib.closing(self._turn()) as turn:
            if turn.take():
                self._sweep()

    def _turn(self) -> Mark:
        self.folder.mkdir(parents=True, exist_ok=True)
        return Mark(self.folder / "turn")

    def _sweep(self) -> None:
        """Delete the marks of those who have gone."""
        for path in [*self.folder.glob("*.server"), *self.folder.glob("*.worker")]:
            if (mark := Mark(path)).take():
                mark.close()
                files.patiently(Path.unlink, path)
