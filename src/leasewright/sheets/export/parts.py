"""What the exports share."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from leasewright.blobs.disk import disk_errors, remove, replace
from leasewright.errors import InvalidInput

# Without the byte-order mark, Excel takes UTF-8 for its local encoding.
CSV_ENCODING = "utf-8-sig"


class Spread:
    """A column for each name in the values that are objects, and one for those that are not.

    Past `most` distinct names, they are data and not headers.
    """

    def __init__(self, prefix: str, most: int = 200) -> None:
        self._prefix, self._most = prefix, most
        self._names: dict[str, None] = {}
        self._has_others = False

    def see(self, value: Any) -> Any:
        if not isinstance(value, dict):
            self._has_others |= value is not None
        elif len(self._names) <= self._most:
            self._names |= dict.fromkeys(value)
        return value

    def headers(self) -> list[str]:
        if not 0 < len(self._names) <= self._most:
            return [self._prefix]
        named = [f"{self._prefix}.{name}" for name in self._names]
        return [*named, self._prefix] if self._has_others else named

    def cells(self, value: Any) -> list[Any]:
        if not 0 < len(self._names) <= self._most:
            return [value]
        members, other = (value, None) if isinstance(value, dict) else ({}, value)
        named = [*map(members.get, self._names)]
        return [*named, other] if self._has_others else named


def as_cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False)
    return value


@contextmanager
def whole_or_not_at_all(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then takes the path's place."""
    with disk_errors(f"write {path}"):
        if path.exists() and not path.is_file():
            raise InvalidInput(f"{path} is not a regular file. Give a name such as results.csv.")
        target = path.resolve()
        # Not in a temporary folder, whose private access list it would keep on Windows.
        draft = target.with_name(f".export-{secrets.token_hex(8)}")
        draft.touch(exist_ok=False)
        try:
            yield draft
            replace(draft, target)
        finally:
            remove(draft)
