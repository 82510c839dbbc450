"""Joins what a sender says of a file with what its batch remembers. The sender's word counts."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from leasewright.backend import Backend
from leasewright.model import routes, rows
from leasewright.model.job_options import ROUTE_FIELDS
from leasewright.model.references import InputFile
from leasewright.model.values import header_key, moment_or_none, quoted
from leasewright.model.work import map_files
from leasewright.sheets.sending.columns import ColumnOptions, meanings
from leasewright.sheets.sending.input_files import InputFiles
from leasewright.sheets.tables import column_name
from leasewright.store.sheets import defaults

_SPEAKS_OF = dict.fromkeys(ROUTE_FIELDS, rows.ROUTE) | {
    "region": rows.REGION,
    "after": rows.WAITS,
    "after_batch": rows.WAITS,
}


class Memory:
    """What the batch's files of one task were sent with. It is empty if the batch is new."""

    def __init__(self, backend: Backend, batch: str | None, task: str) -> None:
        found = backend.db.read(defaults.recall, batch, task) if batch else defaults.Recalled([])
        self._backend, self._batch, self._task = backend, batch, task
        self._job, self._layouts, self.reading = found.defaults, found.layouts, found.reading
        last = found.layouts[-1] if found.layouts else {}
        self.exists = self._job is not None
        self.sheet: str | None = last.get("table") or last.get("title")
        self.columns = ColumnOptions(**last.get("options", {}))
        self.route = self._job.route if self._job and self._job.route != rows.NOWHERE else None
        self._shared: dict[str, Any] = {}
        if job := self._job:
            self._shared = {**json.loads(job.args), **job.files, **(job.references or {})}
            if found.inferred:
                self._infer(job.from_table, [*job.files])

    def _infer(self, from_table: bool, files: list[str]) -> None:
        """From one job: what a program's rows hold, or what release 1.1 did not remember."""
        given, key = self._shared, self.columns.key_column
        if key and column_name(key) in given:
            self.columns = replace(self.columns, map={key: column_name(key), **self.columns.map})
        if not self._layouts:
            self.columns = replace(self.columns, file_columns=files)
        in_columns = self.in_columns()
        shared = given if from_table and self._layouts else {}
        self._shared = {n: v for n, v in shared.items() if header_key(n) not in in_columns}

    def has_argument(self, name: str) -> bool:
        """Whether the batch gives its jobs that argument. The first call may read them all."""
        key = header_key(name.removeprefix("arg."))
        return key in map(header_key, self._shared) or key in self._arguments

    @cached_property
    def _arguments(self) -> set[str]:
        if not (self._batch and self.exists):
            return set()
        return self._backend.db.read(defaults.argument_names, self._batch, self._task)

    def in_columns(self, *more: Mapping[str, Any]) -> frozenset[str]:
        """What the columns of the batch's tables, and of these layouts, could give."""
        names = (name for layout in (*self._layouts, *more) for name in meanings(layout))
        return frozenset(
            _SPEAKS_OF.get(name.removeprefix("job."), name)
            if name in ROUTE_FIELDS[:2] or name.startswith("job.")
            else header_key(name.removeprefix("arg."))
            for name in names
        )

    def defaults(self, given: Mapping[str, Any], files: InputFiles) -> dict[str, Any]:
        """The fields of a row, for rows that leave them out."""
        if (job := self._job) is None:
            return dict(given)

        def kept(file: InputFile) -> InputFile:
            gone = f"The batch no longer has {quoted(file.name)}. Give that file again."
            return files.lacking(file.name, gone) if rows.is_absent(file) else file

        said = restated(given)
        args = self._shared | map_files(
            {n: f for n, f in job.files.items() if n in self._shared}, kept
        )
        args |= {name: self._shared[name] for name in job.references or ()}
        args = {name: value for name, value in args.items() if header_key(name) not in said}
        earlier: dict[str, Any] = {"region": job.region, "run_at": moment_or_none(job.run_at)}
        earlier |= {} if rows.ROUTE in said else dict([routes.split_route(job.route)])
        earlier |= {"after": job.after or None, "after_batch": job.after_batch}
        earlier = {name: value for name, value in earlier.items() if value is not None}
        # Null takes back an argument that the batch remembers.
        nulls = {name for name, value in self._shared.items() if value is None}
        args |= {n: v for n, v in given.get("args", {}).items() if v is not None or n in nulls}
        return earlier | dict(given) | {"args": args}


def restated(given: Mapping[str, Any]) -> frozenset[str]:
    """What a sender's options speak of."""
    options = (_SPEAKS_OF[name] for name in given if name in _SPEAKS_OF)
    return frozenset([*options, *map(header_key, given.get("args", {}))])
