"""What may be said of a new job, and what stored jobs are chosen by.

The client, the command line, the HTTP API and the control room's forms are made from these.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal, TypedDict

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.declared import Option
from leasewright.model.money import BudgetLike
from leasewright.model.record_marks import key_of
from leasewright.model.records import AccountLike, BatchLike, ProfileLike, State, TaskRecord
from leasewright.model.references import JobLike
from leasewright.model.values import (
    check_integer,
    check_line,
    check_name,
    check_time,
    clip,
    header_key,
    name_in,
    quoted,
)

TaskLike = str | TaskRecord | Callable[..., object]
"""A task's name, its record, or the function or `Flow` class that was registered as the task."""

TASK_NAME = "__leasewright_task__"
ROUTE_FIELDS = ("profile", "account", "tag")


def task_name(task: Any) -> Any:
    """The name of a `TaskLike`. Anything else is left for the name check."""
    return getattr(task, "__dict__", {}).get(TASK_NAME) or key_of("task", task)


def _name(help: str, of: str) -> Option:
    return Option(help, "NAME", partial(check_name, of), str | None)


def _only(kind: str) -> Option:
    """Any text will do for a filter, since an unknown name only finds nothing."""

    def check(given: object) -> str:
        return clip(name_in(kind, task_name(given) if kind == "task" else given))

    return Option(f"Only this {kind}'s.", "NAME", check, str | None)


def _priority(number: object) -> int:
    return check_integer("The priority", number, -limits.PRIORITY, limits.PRIORITY)


def _word(text: str) -> str:
    """A state or a reason as a page shows it or a phone types it, such as `In doubt`."""
    return header_key(clip(str(text)))


def _state(state: str) -> State:
    if (spelled := _word(state)) not in tuple(State):
        raise InvalidInput(f"{quoted(state)} is not a state. Use one of: {', '.join(State)}.")
    return State(spelled)


class Placement(TypedDict, total=False):
    """Where and when a job runs. A sheet's columns can say it, and sending again can change it."""

    profile: Annotated[ProfileLike | None, _name("Run on this profile.", "profile")]
    account: Annotated[AccountLike | None, _name("Run on any profile of this account.", "account")]
    tag: Annotated[str | None, _name("Run on any profile with this tag.", "tag")]
    region: Annotated[
        str | None,
        Option("Run only on a profile in this region.", "NAME", partial(check_line, "region")),
    ]
    priority: Annotated[int, Option("Higher runs first. The default is 0.", "N", _priority)]
    run_at: Annotated[
        datetime | str | None,
        Option(
            "Start no sooner than this ISO 8601 time. With no zone, it is local time.",
            "TIME",
            partial(check_time, "The start time"),
            plain=str,
            flag="--at",
        ),
    ]


class SharedOptions(Placement, total=False):
    """The options that the jobs of one file can have in common."""

    batch: Annotated[
        BatchLike | None, _name("Add to this batch, which takes no file's row twice.", "batch")
    ]
    after: Annotated[
        JobLike | Iterable[JobLike] | None,
        Option("Start once that job has succeeded. Several may be given.", "ID", plain=list[int]),
    ]
    after_batch: Annotated[
        BatchLike | None, _name("Start once that batch's jobs are all final.", "batch")
    ]


class JobOptions(SharedOptions, total=False):
    """The keywords of `enqueue`. A job needs exactly one of `profile`, `account` and `tag`."""

    key: Annotated[
        str | None,
        Option(
            "The same key gives the same job.",
            "TEXT",
            partial(check_line, "key", length=limits.KEY_LENGTH),
        ),
    ]


class TableOptions(TypedDict, total=False):
    """How to read a table, whether it has jobs or profiles."""

    encoding: Annotated[str | None, Option("The file's encoding, if it is not UTF-8.", "NAME")]
    sheet: Annotated[str | None, Option("The sheet of an Excel file.", "NAME")]
    hidden_rows: Annotated[
        str | None,
        Option(
            "What to do with rows that are hidden or filtered out.", plain=Literal["skip", "send"]
        ),
    ]


class _ColumnOptions(TypedDict, total=False):
    file_columns: Annotated[
        Collection[str],
        Option(
            "A column that holds paths of files. Several may be given.",
            "NAME",
            plain=list[str],
            flag="--file-column",
        ),
    ]
    map: Annotated[
        Mapping[str, str] | None,
        Option(
            "The argument that a column is for. Several may be given.",
            "COLUMN=ARGUMENT",
            plain=dict[str, str],
            typed=list[str],
        ),
    ]
    keep: Annotated[
        Collection[str],
        Option(
            "Only carry this column to the export. Several may be given.", "COLUMN", plain=list[str]
        ),
    ]
    keep_extra: Annotated[
        bool, Option("Keep every column that the task does not take.", flag="--keep-extra")
    ]
    key_column: Annotated[str | None, Option("Names each row within its batch.", "COLUMN")]


class FileOptions(SharedOptions, _ColumnOptions, TableOptions, total=False):
    """The keywords of `enqueue_file`. Those of a job apply to rows that do not give their own."""

    dates: Annotated[
        str | None,
        Option("How to read a date such as 03/04/2026.", plain=Literal["day-first", "month-first"]),
    ]
    decimal: Annotated[
        str | None,
        Option("The decimal mark, for a number such as 1.200.", plain=Literal["point", "comma"]),
    ]
    trial: Annotated[
        int | None, Option("Run the first N rows, and the rest once the batch is resumed.", "N")
    ]
    budget: Annotated[
        BudgetLike | None,
        Option(
            "The most that the batch may spend in all. Give it once for each unit.",
            "[UNIT=]AMOUNT",
            plain=int | float | str | list[str] | dict[str, int | float | str] | None,
            typed=list[str],
        ),
    ]
    resubmit: Annotated[
        bool,
        Option("Pay again for changed rows whose jobs failed once submitted.", flag="--resubmit"),
    ]
    skip_sent: Annotated[
        bool, Option("Add no second job for a row that was sent before.", flag="--skip-sent")
    ]
    dry_run: Annotated[bool, Option("Check and show the jobs, and add none.", flag="--dry-run")]


COLUMN_FIELDS = (*_ColumnOptions.__annotations__,)


class JobFilter(TypedDict, total=False):
    """The keywords that choose jobs, as in `jobs.list`. A job must fit all that are given."""

    state: Annotated[str | None, Option(f"One of: {', '.join(State)}.", "STATE", _state, State)]
    reason: Annotated[str | None, Option("Such as paused or timeout.", "REASON", _word)]
    task: Annotated[TaskLike | None, _only("task")]
    profile: Annotated[ProfileLike | None, _only("profile")]
    account: Annotated[AccountLike | None, _only("account")]
    batch: Annotated[BatchLike | None, _name("Only this batch's.", "batch")]
    search: Annotated[
        str | None,
        Option("Look in keys, arguments, cells, batch names and failures.", "TEXT", clip),
    ]
