"""Works out what each column of a table is for: an argument, an option of the job, or neither."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from leasewright.errors import Hint, InvalidInput
from leasewright.model import declared
from leasewright.model.job_options import FileOptions, Placement
from leasewright.model.rows import all_of
from leasewright.model.values import check_line
from leasewright.sheets.tables import Table, column_name, quote, unguarded
from leasewright.tasks.arguments import stray_column, takes_files
from leasewright.tasks.notation import Kind

log = logging.getLogger("leasewright.client")

ROUTES = ("profile", "account")
# In a table these need the prefix `job.`, since tasks have arguments with the same names.
OPTIONS = (*(name for name in declared.fields(Placement) if name not in ROUTES), "key")
EXPORTED = ("job.id", "job.state", "job.detail", "job.receipt", "job.files", "job.edited")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """What the sender said of the columns. A batch remembers it for the next file."""

    map: Mapping[str, str] = field(default_factory=dict)
    keep: Sequence[str] = ()
    keep_extra: bool = False
    key_column: str | None = None
    file_columns: Sequence[str] = ()
    offer_key: bool = False
    """The task was unknown at the first send, so it gets the key column only if it takes it."""


def column_options(given: FileOptions) -> ColumnOptions:
    """One name may stand for a list of them."""
    lists = given.get("keep") or (), given.get("file_columns") or ()
    kept, files = ((each,) if isinstance(each, str) else (*each,) for each in lists)
    for argument in (mapped := dict(given.get("map") or {})).values():
        check_line("argument that a column is mapped to", argument)
    return ColumnOptions(
        map=mapped,
        keep=kept,
        keep_extra=bool(given.get("keep_extra")),
        key_column=given.get("key_column"),
        file_columns=files,
    )


class Column(NamedTuple):
    header: str
    name: str
    kind: str
    """`option`, `text` or `file`."""


class Columns:
    """`schema` describes the task's arguments, if they are known. If not, `has_argument` helps.

    An option in `remembered` applies where the file has its column, and `given` has no other.
    """

    def __init__(
        self,
        task: str,
        given: ColumnOptions,
        remembered: ColumnOptions,
        schema: Mapping[str, Any] | None,
        has_argument: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self._has_argument = has_argument
        self._task, self._given, self._schema = task, given, schema
        self._declared = {
            column_name(name).casefold(): each
            for name, each in (schema or {}).get("properties", {}).items()
        }
        named = {*map(column_name, [*given.map, *given.keep])}
        earlier = {
            header: name
            for header, name in remembered.map.items()
            if column_name(header) not in named and not (given.keep_extra and self._refuses(name))
        }
        self.options = ColumnOptions(
            map={**earlier, **given.map},
            keep=[*(k for k in remembered.keep if column_name(k) not in named), *given.keep],
            keep_extra=given.keep_extra or remembered.keep_extra,
            key_column=remembered.key_column or given.key_column,
            file_columns=sorted({*remembered.file_columns, *given.file_columns}),
            offer_key=remembered.offer_key,
        )
        self._map = {column_name(k): column_name(v) for k, v in self.options.map.items()}
        self.key: int | None = None
        self.offers_key = False
        self._unread: Collection[int] = ()
        self.exported: dict[int, str] = {}
        """The columns that an export added, by index."""
        self._check_options(remembered)

    def _check_options(self, remembered: ColumnOptions) -> None:
        given = self._given
        keys = {column_name(key) for key in (given.key_column, remembered.key_column) if key}
        if len(keys) > 1:
            raise InvalidInput(
                f"The rows of this batch are known by {quote(str(remembered.key_column))}. "
                "With another key column they would all be new. Use that one, or another batch."
            )
        if len({*map(column_name, given.map)}) < len(given.map):
            raise InvalidInput("One column is given two meanings.", hint="Give it one --map.")

    @property
    def known_names(self) -> list[str]:
        """They tell the header from a title above it."""
        options = self.options
        named = [*options.map, *options.keep, options.key_column, *options.file_columns]
        own = [*ROUTES, *(f"job.{name}" for name in OPTIONS), *EXPORTED]
        known = [*own, *(self._schema or {}).get("properties", ()), *filter(None, named)]
        return known + [name.replace("_", " ") for name in known]

    def unread(self, source: str, headers: Sequence[str]) -> Collection[int]:
        names = [column_name(unguarded(header)) for header in headers]
        if headers[0].startswith(("{", "[{")):
            raise InvalidInput(f"{source} holds JSON. Give it a name that ends in .jsonl.")
        given, key = self._given, self.options.key_column
        for wanted in [*given.map, *given.keep, *([key] if key else [])]:
            if column_name(wanted) not in names:
                raise _no_column(source, headers, quote(wanted))
        for index, name in enumerate(names):
            is_result = name == "result" or name.startswith("result.")
            is_cost = name == "job.cost" or name.startswith("job.cost.")
            # A sheet's own column may have had that name before exports did.
            is_own = name in self._map or name in map(column_name, self.options.keep)
            if (
                name in EXPORTED
                or (is_cost and not is_own)
                or ((is_result or is_cost) and self.exported)
            ):
                self.exported[index] = name
        if key:
            places = [i for i, name in enumerate(names) if name == column_name(key)]
            if len(own := [index for index in places if index not in self.exported]) != 1:
                raise InvalidInput(f"{source} needs exactly one column {quote(key)} to be its key.")
            self.key = own[0]
        kept = {*map(column_name, self.options.keep)}
        if key and column_name(key) not in {*kept, *self._map}:
            unknown = self._schema is None and not _is_option(column_name(key))
            self.offers_key = unknown or self.options.offer_key
        self._unread = {
            index
            for index, name in enumerate(names)
            if index in self.exported or (name not in self._map and self._is_kept(name, kept))
        }
        return self._unread

    def _is_kept(self, name: str, kept: set[str]) -> bool:
        is_key = name == column_name(self.options.key_column or "") and self.key is not None
        if name in kept or (is_key and self.offers_key):
            return True
        if _is_option(name) or self._describe(name) is not None:
            return False
        if is_key or not self.options.keep_extra:
            return is_key
        if self._schema is None and {name, f"arg.{name}"} & {*self._map.values()}:
            # An export may have an argument under its own name, where a sheet had another header.
            return False
        if name and self._schema is None:
            if self._has_argument(name):
                return False  # An export has a column for each argument of a row from no table.
            raise InvalidInput(
                f"No worker has offered task {self._task} yet, so nothing tells its arguments from "
                "extra columns.",
                hint=Hint("Add --app FILE, or use --keep in place of --keep-extra.", "", ["app"]),
            )
        return not name or self._refuses(name)

    def _refuses(self, name: str) -> bool:
        name, closed = column_name(name), (self._schema or {}).get("additionalProperties") is False
        return closed and not _is_option(name) and self._describe(name) is None

    def settled(self, table: Table) -> ColumnOptions:
        """The options, naming every column of the table, so that none can change its meaning."""
        given, keep = dict(self.options.map), set(self.options.keep)
        named = {*map(column_name, [*given, *keep])}
        for index, header in enumerate(table.all_headers):
            name = column_name(unguarded(header))
            if not name or name in named or index in self.exported:
                continue
            if index not in self._unread:
                given[name] = name
            elif not (index == self.key and self.offers_key):
                keep.add(name)
        return replace(self.options, map=given, keep=sorted(keep), offer_key=self.offers_key)

    def _describe(self, name: str) -> Any:
        return self._declared.get(name.removeprefix("arg.").casefold())

    def assign(self, table: Table) -> list[Column]:
        files = {column_name(name).removeprefix("arg.") for name in self.options.file_columns}
        columns: dict[tuple[bool, str], Column] = {}
        found = set()
        for header in table.headers:
            own, place = column_name(unguarded(header)), table.place_of_header(header)
            name = self._map.get(own, own)
            if _is_option(name):
                column = Column(header, name.removeprefix("job."), "option")
                if column.name not in (*ROUTES, *OPTIONS):
                    options = ", ".join(f"job.{option}" for option in OPTIONS)
                    raise InvalidInput(f"{place}: a job has no such option. It has: {options}.")
            else:
                found |= (names := {name.removeprefix("arg."), own.removeprefix("arg.")})
                column = Column(
                    header, name.removeprefix("arg."), "file" if names & files else "text"
                )
            first = columns.setdefault((column.kind == "option", column.name), column)
            if first is not column:
                raise InvalidInput(
                    f"{place}: the column {quote(first.header)} means the same. Delete one of them."
                )
        for wanted in self._given.file_columns:
            if column_name(wanted).removeprefix("arg.") not in found:
                raise _no_column(table.source, table.headers, f"{quote(wanted)} to take files from")
        return list(columns.values())

    def check(self, table: Table, columns: Sequence[Column], *, strict: bool) -> None:
        """Unless `strict`, the schema may be of older code than will run the jobs."""
        schema, problems = self._schema or {}, []
        given = {column.name.casefold() for column in columns if column.kind != "option"}
        takes = list(schema.get("properties", ()))
        free = [name for name in takes if column_name(name).casefold() not in given]
        for column in (each for each in columns if each.kind != "option"):
            place, described = table.place_of_header(column.header), self._describe(column.name)
            own = column_name(column.header)
            like_an_option = own in OPTIONS and own not in self._map
            mend = f"To set the job's own {column.name}, name the column job.{column.name}."
            if not (strict and schema):
                if like_an_option:
                    log.warning("%s is passed to the task as an argument. %s", place, mend)
            elif described is None and schema.get("additionalProperties") is False:
                such = (
                    f"argument {column.name}" if self._map.get(own, own) != own else "such argument"
                )
                what = f"task {self._task} has no {such} (it takes: {', '.join(takes) or 'none'})."
                what += f" {mend}" * like_an_option
                problems.append(stray_column(f"{place}: {what}", column.header, free))
            elif described and column.kind == "text" and takes_files(described):
                what = f"{place}: task {self._task} takes a file there."
                hint = f"Say so with: --file-column {column.name}"
                problems.append(InvalidInput(what, hint=hint))
        if problems:
            raise all_of(problems)

    def kind_of(self, argument: str) -> Kind | None:
        """`date` or `number`, if the schema says that the argument is one."""
        described = self._describe(argument) or {}
        choices = [each for each in described.get("anyOf", [described]) if each != {"type": "null"}]
        if all(each.get("format") in ("date", "date-time") for each in choices):
            return "date"
        # A Decimal is a number or text.
        return "number" if choices[0].get("type") in ("integer", "number") else None


def _is_option(name: str) -> bool:
    return name in ROUTES or name.startswith("job.")


def meanings(layout: Mapping[str, Any]) -> list[str]:
    """What each column of a batch's table gives, or would give if it were not kept."""
    mapped = {column_name(k): column_name(v) for k, v in layout["options"]["map"].items()}
    return [mapped.get(name, name) for name in map(column_name, layout["headers"])]


def _no_column(source: str, headers: Sequence[str], wanted: str) -> InvalidInput:
    has = ", ".join([quote(header) for header in headers if header][:20])
    return InvalidInput(f"{source} has no column {wanted}. It has: {has}.")
