"""Where things are kept, from `LEASEWRIGHT_*` variables or from arguments."""

import os
import secrets
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from leasewright.errors import InvalidInput, StorageError

_SHORTEST_KEY = 32


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LEASEWRIGHT_", env_ignore_empty=True, frozen=True)

    home: Path = Path(".leasewright")
    db: SecretStr | None = None
    blobs: str | None = None
    key: SecretStr | None = None
    browser: str | None = None
    browser_args: str = ""
    token: SecretStr | None = None

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Read the environment. An argument that is not None wins over its variable."""
        given = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in given.items()
            if value is not None
        }
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            raise InvalidInput(f"LEASEWRIGHT_{str(first['loc'][0]).upper()}: {problem}.") from None

    @field_validator("home")
    @classmethod
    def _anchor(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("key")
    @classmethod
    def _long_enough(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and len(key) < _SHORTEST_KEY:
            raise ValueError(
                f"it needs {_SHORTEST_KEY} characters or more. Make one with: openssl rand -hex 32"
            )
        return key

    @field_validator("browser_args")
    @classmethod
    def _splittable(cls, flags: str) -> str:
        shlex.split(flags)
        return flags

    @property
    def is_default_store(self) -> bool:
        """True if the store is found by the current folder alone, which may be the wrong one."""
        return not self.model_fields_set & {"home", "db"}

    @property
    def default_db_path(self) -> Path:
        return self.home / "leasewright.db"

    @property
    def db_url(self) -> str:
        return self.db.get_secret_value() if self.db else f"sqlite:///{self.default_db_path}"

    @property
    def blob_location(self) -> str:
        return self.blobs or str(self.home / "blobs")

    @property
    def browser_flags(self) -> tuple[str, ...]:
        return tuple(shlex.split(self.browser_args))

    def make_home(self) -> None:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            if not (ignore := self.home / ".gitignore").exists():
                self.home.chmod(0o700)
                ignore.write_text("*\n")
        except OSError as error:
            raise StorageError(
                f"Cannot make the home folder {self.home}: {error.strerror}. "
                "Set LEASEWRIGHT_HOME to a folder that you can write to."
            ) from None

    def secret(self, name: str) -> str | None:
        """The `key` or `token` from its variable, or else from the home."""
        if given := getattr(self, name):
            return str(given.get_secret_value())
        try:
            return (self.home / name).read_text().strip() or None
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StorageError(f"Cannot read {self.home / name}: {error.strerror}.") from None

    def ensure_secret(self, name: str) -> str:
        """As `secret`, generating one if there is none. Racing processes all get the same one."""
        if found := self.secret(name):
            return found
        self.make_home()
        try:
            with tempfile.NamedTemporaryFile("w", dir=self.home) as draft:
                draft.write(secrets.token_hex(32) + "\n")
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, self.home / name)
        except OSError as error:
            raise StorageError(f"Cannot write {self.home / name}: {error.strerror}.") from None
        if found := self.secret(name):
            return found
        raise StorageError(f"{self.home / name} is empty. Restore it from a backup.")
