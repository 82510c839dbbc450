"""Shows a table as a send would read it, and turns choices for its columns into options.

It judges nothing. The dry run does that.
"""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model.routes import split_route
from leasewright.model.secret_arguments import secret_names
from leasewright.model.secrets import MASK
from leasewright.model.values import header_key
from leasewright.sheets.sending.columns import OPTIONS, ROUTES, ColumnOptions, Columns
from leasewright.sheets.sending.memory import Memory
from leasewright.sheets.tables import column_name, read_table, unguarded
from leasewright.store.profiles import profiles
from leasewright.tasks.arguments import nearest_argument, takes_files

_JOB_OPTIONS = (*ROUTES, *(f"job.{name}" for name in OPTIONS))
_ROWS_SHOWN = 5
_BAD_ROWS_SHOWN = 15


class Column(NamedTuple):
    header: str
    gives: str
    """The argument or option, or nothing if the column is only kept."""
    choices: Sequence[str]
    exported: str | None
    """Its name, if an export added it."""
    doubt: str | None = None
    """Why it may not be meant, if nobody has said yet whether it is."""


class Row(NamedTuple):
    number: int
    cells: list[str]
    problem: str | None


class Choices(NamedTuple):
    columns: Mapping[str, str]
    """What a person said that each header gives."""
    key: str | None
    """None if they said nothing, and empty if there is to be none."""
    like: ColumnOptions
    """For a new batch, the columns of another that they were shown first."""


class Preview:
    """A person's word counts first, then what the batch remembers. Only a new one is guessed at.

    `reading` has the options of `read_table`.
    """

    def __init__(
        self,
        backend: Backend,
        task: str,
        schema: Mapping[str, Any],
        path: Path,
        earlier: Memory,
        wishes: Choices,
        **reading: Any,
    ) -> None:
        self._schema, self._arguments = schema, schema.get("properties", {})
        unsaid = Columns(task, ColumnOptions(keep_extra=True), earlier.columns, schema)

        def unread(source: str, headers: Sequence[str]) -> Collection[int]:
            unsaid.unread(source, headers)
            return range(len(headers))

        routes = [*map(split_route, backend.db.read(profiles.route_spellings))]
        self.table = read_table(
            path,
            known=unsaid.known_names,
            choices={each: [name for kind, name in routes if kind == each] for each in ROUTES},
            unread=unread,
            **reading,
        )
        headers = [unguarded(header).strip() for header in self.table.all_headers]
        while headers and not headers[-1]:
            headers.pop()
        own = [each for index, each in enumerate(headers) if each and index not in unsaid.exported]
        self.key_is_fixed = unsaid.key is not None
        key = wishes.like.key_column if wishes.key is None else wishes.key
        key = column_name(earlier.columns.key_column or key or "")
        self.key = next((each for each in own if column_name(each) == key), None)

        meanings = {column_name(k): v for k, v in unsaid.settled(self.table).map.items()}
        if unsaid.offers_key and self._argument(name := column_name(str(self.key))):
            meanings[name] = name
        by_itself = {each: self._spelled(meanings.get(column_name(each), "")) for each in own}
        choices = {each: self._choices(by_itself[each]) for each in own}
        chosen = {k: v for k, v in wishes.columns.items() if k in own and v in ("", *choices[k])}
        settled = {*map(column_name, [*chosen, *earlier.columns.map, *earlier.columns.keep])}
        doubts = {headers[at]: why for at, why in self.table.doubts.items() if at < len(headers)}
        doubts = {k: why for k, why in doubts.items() if column_name(k) not in settled}
        usual = by_itself if earlier.exists else self._guess(by_itself, wishes.like, doubts)
        gives = {k: "" if v in chosen.values() else v for k, v in usual.items()} | chosen
        self.columns = [
            Column(each, "", (), unsaid.exported.get(index))
            if index in unsaid.exported or not each
            else Column(each, gives[each], choices[each], None, doubts.get(each))
            for index, each in enumerate(headers)
        ]
        # The rest goes unsaid, so that the batch reads it exactly as it did before.
        said = {k: v for k, v in gives.items() if v != by_itself[k] or k in chosen}
        files = {k: v for k, v in gives.items() if self._takes_files(v)}
        self.table.take_pictures(files)
        options = ColumnOptions(
            map={header: name for header, name in said.items() if name},
            keep=[header for header, name in said.items() if not name],
            keep_extra=True,
            file_columns=[name for header, name in files.items() if header not in doubts],
        )
        self.options = options if self.key_is_fixed else replace(options, key_column=self.key)

    def rows(self, problems: Mapping[str, str]) -> tuple[list[Row], int]:
        """The first rows and some that have `problems`, and how many were read to find those."""
        secrets = secret_names(self._schema)
        masked = [
            not secrets.isdisjoint(map(header_key, (each.header, each.gives.removeprefix("arg."))))
            for each in self.columns
        ]
        shown: list[Row] = []
        count = 0
        # The dry run has met the same fault, and tells of it.
        with contextlib.suppress(InvalidInput):
            for count, row in enumerate(self.table, 1):
                if count > _ROWS_SHOWN and not problems:
                    break
                problem = problems.get(place := self.table.place(row))
                if count <= _ROWS_SHOWN or (problem and len(shown) < _ROWS_SHOWN + _BAD_ROWS_SHOWN):
                    whole = zip([*row.whole, *[""] * len(masked)], masked, strict=False)
                    cells = [MASK if hide and cell else cell for cell, hide in whole]
                    problem = problem and problem.removeprefix(place).lstrip(":, ")
                    shown.append(Row(row.number, cells, problem))
        return shown, count

    def _argument(self, name: str) -> str | None:
        key = header_key(name.removeprefix("arg."))
        return next((each for each in self._arguments if header_key(each) == key), None)

    def _spelled(self, name: str) -> str:
        """As the lists have it."""
        name = column_name(name)
        if name in ROUTES or name.startswith("job."):
            return name
        argument = self._argument(name) or name.removeprefix("arg.")
        return f"arg.{argument}" if column_name(argument) in ROUTES else argument

    def _choices(self, *more: str) -> list[str]:
        arguments = (self._spelled(f"arg.{name}") for name in self._arguments)
        return [*dict.fromkeys([*arguments, *filter(None, more), *_JOB_OPTIONS])]

    def _takes_files(self, name: str) -> bool:
        return name not in ROUTES and takes_files(self._arguments.get(self._argument(name), {}))

    def _guess(
        self, by_itself: Mapping[str, str], like: ColumnOptions, doubted: Collection[str]
    ) -> dict[str, str]:
        known = self._choices()
        there = dict.fromkeys(map(column_name, like.keep), "")
        there |= {column_name(header): self._spelled(name) for header, name in like.map.items()}
        gives = {
            k: v if k in doubted else there.get(column_name(k), v) for k, v in by_itself.items()
        }
        gives = {header: name if name in known else "" for header, name in gives.items()}
        for header, name in gives.items():
            free = [each for each in known if each not in (*gives.values(), *_JOB_OPTIONS)]
            # What is left of an export resembles arguments, as job.files does files.
            answers = column_name(header).partition(".")[0] in ("job", "result")
            if not (name or answers or header in doubted or column_name(header) in there):
                gives[header] = nearest_argument(header, free) or ""
        return gives
