"""What an agent may use: the named profiles, the files in one folder, and web addresses."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leasewright.errors import InvalidInput
from leasewright.model.values import quoted

_WEB = re.compile(r"https?://[^\s/]", re.IGNORECASE)


class Permissions:
    def __init__(self, profiles: Sequence[str], files: Path | None, private: list[Path]) -> None:
        """`private` are the store's own places, which may well lie inside `files`."""
        if files is not None and not files.is_dir():
            raise InvalidInput(f"--files {files} is not a folder.")
        self.profiles = list(dict.fromkeys(profiles))
        self.files = files and files.resolve()
        self.private = [each.resolve() for each in private]

    @property
    def profile_schema(self) -> dict[str, Any]:
        choices = {"enum": self.profiles} if self.profiles else {}
        return {"type": "string", "description": "The signed-in profile to use.", **choices}

    def profile(self, name: object) -> str:
        if name is None and len(self.profiles) == 1:
            return self.profiles[0]
        if name not in self.profiles:
            what = "Name a profile" if name is None else f"Profile {quoted(name)} may not be used"
            raise InvalidInput(
                f"{what}. This server has: {', '.join(self.profiles) or 'none'}. "
                "A person can add one to its command with --profile NAME."
            )
        return str(name)

    def path(self, given: object) -> Path:
        """Where a path leads, through any link. A relative one starts in the folder."""
        if self.files is None:
            raise InvalidInput(
                "This server has no folder for files. A person can give it one with --files DIR."
            )
        if not isinstance(given, str | Path) or "\0" in str(given):
            raise InvalidInput(f"{quoted(given)} is not a path.")
        path = (self.files / given).resolve()
        if not path.is_relative_to(self.files):
            raise InvalidInput(
                f"{quoted(str(given))} is outside {self.files}, and may not be used."
            )
        if self._is_private(path):
            raise InvalidInput(f"{quoted(str(given))} is part of the store, and may not be used.")
        return path

    def file(self, given: object) -> Path:
        if not (path := self.path(given)).is_file():
            raise InvalidInput(f"There is no file {quoted(given)} in {self.files}.")
        return path

    def _is_private(self, path: Path) -> bool:
        # Not by name alone, which a disk that ignores case would let an agent vary.
        places = [each for each in (path, *path.parents) if each.exists()]
        return any(own.exists() and own.samefile(each) for own in self.private for each in places)


def web_address(url: str) -> str:
    if not _WEB.match(url):
        raise InvalidInput(f"{quoted(url)} is refused. Give a whole http:// or https:// address.")
    return url
