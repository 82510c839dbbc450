"""Reads profiles from a table."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from leasewright.errors import InvalidInput, placed
from leasewright.model.profile_settings import SETTINGS
from leasewright.model.values import check_name
from leasewright.profiles.settings import check_options
from leasewright.sheets.tables import as_name, as_whole_number, column_name, read_table

_SYNONYMS = {"profile": "name", "profile_name": "name", "tag": "tags", "time_zone": "timezone"}
_COLUMNS = ("name", *SETTINGS)


def read_profiles(
    path: Path,
    defaults: Mapping[str, Any],
    *,
    encoding: str | None,
    sheet: str | None,
    hidden_rows: str | None,
) -> list[dict[str, Any]]:
    """Rows for `profiles.add_many`. `defaults` stand in for empty cells and missing columns."""
    check_options({name: value for name, value in defaults.items() if value is not None})
    known = [*_COLUMNS, *_SYNONYMS]
    known += [name.replace("_", " ") for name in known]
    table = read_table(path, encoding=encoding, sheet=sheet, hidden_rows=hidden_rows, known=known)
    settings = {h: _SYNONYMS.get(column_name(h), column_name(h)) for h in table.headers}
    # First, since the "headers" of a file without any are a row that may hold a password.
    if "name" not in settings.values():
        raise InvalidInput(f"{table.source} needs a header row with a column called name.")
    headers: dict[str, str] = {}
    for header, setting in settings.items():
        place = table.place_of_header(header)
        if setting not in _COLUMNS:
            raise InvalidInput(
                f"{place}: a profile has no such setting. Use: {', '.join(_COLUMNS)}."
            )
        if headers.setdefault(setting, header) != header:
            raise InvalidInput(f"{place}: another column gives the {setting}. Delete one of them.")

    profiles = []
    first_rows: dict[str, int] = {}
    for row in table:
        profile = dict(defaults)
        for setting, header in headers.items():
            try:
                if (cell := row.cells[header].strip()) or setting == "name":
                    profile[setting] = _value(setting, cell, path.parent)
            except InvalidInput as error:
                raise placed(table.place(row, header), error) from None
        if (first := first_rows.setdefault(profile["name"], row.number)) != row.number:
            raise InvalidInput(
                f"{table.place(row, headers['name'])}: row {first} has the same name. "
                "Rename or delete one of them."
            )
        profiles.append(profile)
    if not profiles:
        raise InvalidInput(f"{table.source} has no rows, so there is no profile to add.")
    return profiles


def _value(setting: str, cell: str, folder: Path) -> Any:
    if setting in ("name", "account", "tags", "region", "identity"):
        cell = as_name(cell)
    if setting == "name":
        return check_name("profile", cell)
    value: Any = cell
    declared = SETTINGS[setting]
    if declared.many and not declared.sealed:
        value = re.findall(r"[^\s,;]+", cell)
    elif declared.many:
        value = [line.strip() for line in cell.splitlines() if line.strip()]
        if declared.files:
            value = [_beside(folder, line) for line in value]
    elif declared.kind is int:
        value = as_whole_number(cell)
    elif declared.kind is bool:
        with contextlib.suppress(ValidationError):
            value = TypeAdapter(bool).validate_python(cell)
    elif declared.choices:
        value = cell.lower()
    check_options({setting: value})
    return value


def _beside(folder: Path, entry: str) -> str:
    """A path in a cell is relative to the table, and may follow an origin."""
    origin = found[0] if (found := re.match(r"\w+://[^=]*(= *|$)", entry)) else ""
    path = entry.removeprefix(origin)
    return entry if path[:1] in ("", "~") else f"{origin}{folder / path}"
