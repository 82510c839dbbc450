"""Where things are kept, from `LEASEWRIGHT_*` variables or from arguments."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from leasewright.errors import InvalidInput, StorageError
from leasewright.system import console, files
from leasewright.system.text import one_value, read_text

_NAMES = ("home", "db", "blobs", "key", "browser", "browser_args", "browser_sandbox", "token")
_NAMES_OF_MESSAGES = ("notify", "webhook_url", "webhook_secret", "public_url")
VARIABLES = {name: f"LEASEWRIGHT_{name.upper()}" for name in _NAMES + _NAMES_OF_MESSAGES}
_SHORTEST_KEY = 32


def _checked(name: str, value: Any) -> str:
    # A program may hold its key or its database's URL as pydantic's SecretStr.
    text = os.fsdecode(value.get_secret_value() if hasattr(value, "get_secret_value") else value)
    if name == "key" and len(text) < _SHORTEST_KEY:
        raise ValueError(
            f"it needs {_SHORTEST_KEY} characters or more. Make one with: openssl rand -hex 32"
        )
    if name == "browser_sandbox" and text not in ("auto", "require", "off"):
        raise ValueError("it should be 'auto', 'require' or 'off'")
    if name == "browser_args":
        console.split_words(text)
    return text


# Not on pydantic, whose first model would add a twentieth to the time of every command.
@dataclass(frozen=True, kw_only=True)
class Settings:
    home: Path
    is_default_store: bool
    """True if the store is found by the current folder alone, which may be the wrong one."""
    db: str | None = field(default=None, repr=False)
    blobs: str | None = None
    key: str | None = field(default=None, repr=False)
    browser: str | None = None
    browser_args: str = ""
    browser_sandbox: Literal["auto", "require", "off"] = "auto"
    token: str | None = field(default=None, repr=False)
    key_as_given: str | None = field(default=None, repr=False)
    notify: str | None = field(default=None, repr=False)
    webhook_url: str | None = field(default=None, repr=False)
    webhook_secret: str | None = field(default=None, repr=False)
    public_url: str | None = field(default=None, repr=False)

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Read the environment. An argument that is not None wins over its variable."""
        variables = {name.upper(): value for name, value in os.environ.items() if value}
        found: dict[str, Any] = {}
        for name, variable in VARIABLES.items():
            value = variables.get(variable) if given.get(name) is None else given[name]
            try:
                found |= {} if value is None else {name: _checked(name, value)}
            except (TypeError, ValueError) as error:
                raise InvalidInput(f"{variable}: {error}.") from None
        found["key_as_given"] = found.get("key")
        # A variable that was filled from a file has the file's mark and carriage return.
        found |= {name: one_value(found[name]) for name in ("key", "token") if name in found}
        is_default = not found.keys() & {"home", "db"}
        home = Path(found.pop("home", ".leasewright")).expanduser().absolute()
        return cls(home=home, is_default_store=is_default, **found)

    @property
    def default_db_path(self) -> Path:
        return self.home / "leasewright.db"

    @property
    def db_url(self) -> str:
        return self.db or f"sqlite:///{self.default_db_path}"

    @property
    def blob_location(self) -> str:
        return self.blobs or str(self.home / "blobs")

    @property
    def browser_flags(self) -> tuple[str, ...]:
        return tuple(console.split_words(self.browser_args))

    def make_home(self) -> None:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            if not (ignore := self.home / ".gitignore").exists():
                files.make_private(self.home)
                ignore.write_text("*\n")
        except OSError as error:
            raise StorageError(
                f"Cannot make the home folder {self.home}: {error.strerror}. "
                "Set LEASEWRIGHT_HOME to a folder that you can write to."
            ) from None

    def secret(self, name: str) -> str | None:
        """The `key` or `token` from its variable, or else from the home."""
        if given := getattr(self, name):
            return str(given)
        try:
            data = files.patiently(Path.read_bytes, self.home / name)
            return read_text(str(self.home / name), data).strip() or None
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StorageError(f"Cannot read {self.home / name}: {error.strerror}.") from None

    def keys(self) -> Iterator[str]:
        """To try against a store. An earlier release took a file's marks as part of the key."""
        with suppress(OSError, UnicodeError):
            yield self.key_as_given or self.key or (self.home / "key").read_text().strip()
        if key := self.secret("key"):
            yield key

    def ensure_secret(self, name: str) -> str:
        """As `secret`, generating one if there is none. Racing processes all get the same one."""
        if found := self.secret(name):
            return found
        self.make_home()
        try:
            with tempfile.TemporaryDirectory(dir=self.home) as folder:
                files.make_private(Path(folder))
                with (draft := Path(folder, name)).open("xb") as file:
                    file.write(f"{secrets.token_hex(32)}\n".encode())
                    file.flush()
                    os.fsync(file.fileno())
                files.make_private(draft)
                with suppress(FileExistsError):
                    files.publish(draft, self.home / name)
        except OSError as error:
            raise StorageError(f"Cannot write {self.home / name}: {error.strerror}.") from None
        if found := self.secret(name):
            return found
        raise StorageError(f"{self.home / name} is empty. Restore it from a backup.")
