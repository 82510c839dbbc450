"""Reads the jobs of a table, and what its batch remembers of each row."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache
from json.encoder import encode_basestring, encode_basestring_ascii
from pathlib import Path
from typing import Any

from leasewright.errors import InvalidInput, NotFound, placed
from leasewright.model import declared, limits, routes, values
from leasewright.model.job_options import JobOptions
from leasewright.model.references import InputFile
from leasewright.model.rows import BadRow
from leasewright.model.work import ARGUMENTS, OFFERED, NewJob, SheetRow
from leasewright.sheets.sending.columns import ROUTES, Columns
from leasewright.sheets.sending.conventions import Conventions
from leasewright.sheets.sending.input_files import InputFiles
from leasewright.sheets.sending.sending import Read, job_from_row
from leasewright.sheets.tables import (
    Cell,
    ExcelCell,
    Row,
    as_name,
    as_whole_number,
    column_name,
    former_text,
    quote,
    read_table,
    unguarded,
)
from leasewright.store.profiles import profile_states

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_encode_args = json.JSONEncoder(separators=(",", ":")).encode
# Enough for a sheet that names each profile of a large store.
_REMEMBERED = 12_000


class TableJobs:
    """`existing` has the route of each profile and account, case-folded.

    `reading` has the options of `read_table`.
    """

    def __init__(
        self,
        task: str,
        path: Path,
        columns: Columns,
        *,
        existing: Collection[str],
        files: InputFiles,
        **reading: Any,
    ) -> None:
        self._task, self._roles, self._existing, self._files = task, columns, existing, files
        self._first_rows: dict[str, int] = {}
        self._patterns: dict[tuple[Any, ...], tuple[NewJob, dict[str, Any]]] = {}
        self._checked_option = lru_cache(_REMEMBERED)(self._option)
        stored = [routes.split_route(route) for route in existing]
        names = {each: [name for kind, name in stored if kind == each] for each in ROUTES}
        said = columns.options
        self.table = read_table(
            path,
            known=columns.known_names,
            choices=names,
            unread=columns.unread,
            named=[*said.map, *said.file_columns, *filter(None, [said.key_column])],
            **reading,
        )
        self.columns = columns.assign(self.table)
        self.table.take_pictures([each.header for each in self.columns if each.kind == "file"])
        key = column_name(columns.options.key_column or "")
        self._offer = f"{json.dumps(OFFERED)}: {{{json.dumps(key)}: "
        # What a row says is digested as the JSON of [task, [[[kind, name], cell], ...]], in order.
        self._says = sorted(
            ((kind, name), header, f"[{_encode([kind, name])},")
            for header, name, kind in self.columns
        )
        self._says_first = f"[{_encode(task)},["
        self._guarded = bool(columns.exported) and self.table.title is None

    @property
    def layout(self) -> dict[str, Any]:
        """What a batch needs to give the file back, and to read the next one like it."""
        options = asdict(self._roles.settled(self.table))
        headers = [*map(str, self._own(self.table.all_headers))]
        # A workbook's header row reaches as far as its formatting does.
        while self.table.title and headers and not headers[-1]:
            headers.pop()
        form = {"separator": self.table.separator, "title": self.table.title}
        if self.table.chosen != self.table.title:
            form["table"] = self.table.chosen
        return {"task": self._task, "headers": headers, **form, "options": options}

    def read(self, defaults: Mapping[str, Any], conventions: Conventions) -> Iterator[Read]:
        if self._roles.exported and "batch" not in defaults:
            raise InvalidInput(
                f"{self.table.source} has the columns of an export. Send it to its own batch, "
                "or to run every row again, delete those columns.",
                hint="Name the batch with --batch.",
            )
        shared = {column_name(name): value for name, value in defaults.get("args", {}).items()}
        defaults = {**defaults, "args": shared}
        for row in self.table.unjudged():
            try:
                if self.table.title:
                    job = self._job(self.table.sound(row), defaults, conventions)
                    yield self._with_former(job, row, defaults)
                else:
                    yield self._job(row, defaults, conventions)
            except (InvalidInput, NotFound) as error:
                yield BadRow.of(self.table.place(row), error)
        self._first_rows.clear()
        self._patterns.clear()

    def with_key(self, job: NewJob) -> NewJob:
        """Where nobody knows yet whether the task takes the key column, its worker decides."""
        if self._roles.offers_key and job.sheet_row and job.sheet_row.key:
            earlier = f"{job.notation[1:-1]}, " if job.notation and job.notation != "{}" else ""
            key = encode_basestring_ascii(job.sheet_row.key)
            job.notation = f"{{{earlier}{self._offer}{key}}}}}"
        return job

    def _with_former(self, job: NewJob, row: Row, defaults: Mapping[str, Any]) -> NewJob:
        if any(isinstance(cell, Cell) and cell.former != cell for cell in row.whole):
            cells = {header: former_text(cell) for header, cell in row.cells.items()}
            bare = replace(row, cells=cells, whole=[*map(former_text, row.whole)])
            # If those values make no job, none was made of them.
            with suppress(InvalidInput, NotFound):
                job.former = self._job(bare, defaults, None)
        return job

    def _job(
        self, row: Row, defaults: Mapping[str, Any], conventions: Conventions | None
    ) -> NewJob:
        args: dict[str, Any] = {}
        options: dict[str, Any] = {}
        cells, unsettled, has_files = row.cells, {}, False
        if self._guarded:
            cells = {header: cell and unguarded(cell) for header, cell in cells.items()}
        for header, name, kind in self.columns:
            if not (cell := row.cells[header]):
                continue
            if kind == "text":
                cell = args[name] = cells[header]
                is_open = type(cell) is str or not isinstance(cell, ExcelCell)
                if conventions and is_open and (texts := conventions.see(name, cell)):
                    unsettled[name] = texts
                continue
            try:
                if kind == "option":
                    options[name] = self._checked_option(name, cells[header].strip())
                else:
                    args[name], has_files = self._files_in(cells[header]), True
            except (InvalidInput, NotFound) as error:
                raise placed(self.table.place(row, header), error) from None
        remembered = self._remember(row, cells) if "batch" in defaults else None
        job = self._asking(args, options, defaults, self.table.place(row), has_files)
        job.sheet_row, job.unsettled = remembered, unsettled or None
        return job

    def _asking(
        self,
        args: dict[str, Any],
        options: dict[str, Any],
        defaults: Mapping[str, Any],
        source: str,
        has_files: bool,
    ) -> NewJob:
        """A row that differs from an earlier one only in its text and key is a copy of its job."""
        key = options.pop("key", None)
        shape = (*args, *options.items())
        if not has_files and (pattern := self._patterns.get(shape)):
            job = pattern[0].copy()
            try:
                job.args = values.check_json(ARGUMENTS, _encode_args(pattern[1] | args))
            except InvalidInput as error:
                raise placed(source, error) from None
            job.source, job.key = source, key
            return job
        fields = {"args": args, "key": key, **options}
        job = job_from_row(self._task, fields, defaults, source, from_table=True)
        if not has_files and len(self._patterns) < _REMEMBERED:
            shared = values.from_json(job.args) | dict.fromkeys(args)
            self._patterns[shape] = replace(job, args=""), shared
        return job

    def _remember(self, row: Row, said: Mapping[str, str]) -> SheetRow:
        exported = self._roles.exported
        cells: list[Any] = [*(self._own(row.whole) if exported else row.whole)]
        if self.table.title:
            cells = [
                [cell, cell.stored, cell.number_format] if isinstance(cell, ExcelCell) else cell
                for cell in cells
            ]
        while cells and not cells[-1]:
            cells.pop()
        parts = [
            f"{start}{encode_basestring(said[header])}]"
            for _, header, start in self._says
            if row.cells[header]
        ]
        content = hashlib.sha256(f"{self._says_first}{','.join(parts)}]]".encode()).hexdigest()
        key = None if self._roles.key is None else self._key(row, self._roles.key)
        id = self._exported_id(row) if exported else None
        return SheetRow(row.number, _encode(cells), content[:32], key, id)

    def _own(self, cells: Sequence[str]) -> Sequence[str]:
        if not self._roles.exported:
            return cells
        own = (cell for index, cell in enumerate(cells) if index not in self._roles.exported)
        return [*map(unguarded, own)] if self._guarded else list(own)

    def _key(self, row: Row, index: int) -> str | None:
        cell = "".join(row.whole[index : index + 1])
        key = as_name(unguarded(cell) if self._guarded else cell)
        if not key and self._exported_id(row) is not None:
            return None  # It came to the batch in another way.
        if not 0 < len(key) <= limits.KEY_LENGTH:
            problem = f"needs 1 to {limits.KEY_LENGTH} characters, since it is the row's key"
        elif (first := self._first_rows.setdefault(key, row.number)) != row.number:
            problem = f"is {quote(key)}, as in row {first}. Each row needs a key of its own"
        else:
            return key
        raise InvalidInput(f"{self.table.place(row)}: {self._roles.options.key_column} {problem}.")

    def _exported_id(self, row: Row) -> int | None:
        for index, name in self._roles.exported.items():
            if name == "job.id" and (cell := "".join(row.whole[index : index + 1]).strip()):
                what = f"{self.table.place(row)}: job.id"
                return values.check_integer(what, as_whole_number(cell), 0, limits.JOB_ID)
        return None

    def _files_in(self, cell: str) -> InputFile | list[InputFile]:
        paths = self._files.in_cell(cell, cell.pictures if isinstance(cell, Cell) else ())
        return paths if len(paths) > 1 else paths[0]

    def _option(self, name: str, cell: str) -> Any:
        if name in (*ROUTES, "tag", "region"):
            cell = as_name(cell)
        if name in ROUTES:
            route = routes.route(name, values.check_name(name, cell))
            if route.casefold() not in self._existing:
                raise (
                    profile_states.no_profile if name == "profile" else profile_states.no_account
                )(cell)
        whole = declared.fields(JobOptions)[name].plain in (int, int | None)
        value = as_whole_number(cell) if whole else cell
        declared.checked(JobOptions, {name: value})
        return value
