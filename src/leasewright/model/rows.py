"""When two rows are the same work, and what a row that is sent again keeps from its job."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from leasewright.errors import Conflict, Hint, LeasewrightError, message_of
from leasewright.model import limits
from leasewright.model.artifact_names import folded
from leasewright.model.references import InputFile, StoredFile
from leasewright.model.secret_arguments import Sealer
from leasewright.model.values import (
    each_problem,
    from_json,
    header_key,
    safe_file_name,
    to_json,
)
from leasewright.model.work import ARGUMENTS, OFFERED, NewJob, each_file, map_files, stored_digests

# What `--skip-sent` stores outside a batch, so that the row outlives its pruned job.
ROW_KEY = "row-1:{identity}:{occurrence}"
# The route of a row that gives none. Only one that its batch knows can do without.
NOWHERE = "tag:no-route-was-given"
ROUTE, REGION, WAITS = "job.route", "job.region", "job.after"

_spell = json.JSONEncoder(sort_keys=True).encode


class BadRow(NamedTuple):
    source: str
    error: LeasewrightError

    @classmethod
    def of(cls, source: str, raised: LeasewrightError) -> "BadRow":
        """With a copy, since a traceback for each of a million rows would fill the memory."""
        return cls(source, type(raised)(message_of(raised), hint=raised.hint))


@dataclass(frozen=True)
class Counts:
    """What a send does. `had` is the batch's rows before it, and `left` those of them that have
    failed or are waiting, and that the file lacks while it adds others."""

    had: int
    new: int
    replaced: int
    left: int
    resubmitted: int = 0

    def require(self, now: "Counts") -> None:
        """Fewer may be left, or a batch whose jobs are running could never be sent to."""
        if replace(now, left=max(now.left, self.left)) != self:
            raise Conflict(
                "The batch has changed since the sheet was checked, so nothing was sent. "
                "Look at the new numbers, and send it again."
            )


def bad(job: NewJob, kind: type[LeasewrightError], why: str, hint: str = "") -> BadRow:
    return BadRow(job.source or "", kind(job.complaint(why), hint=hint))


def refusal(bad: Sequence[BadRow], heading: str = "", advice: str = "") -> LeasewrightError:
    """One error for all the bad rows, so that they can be mended at one sitting."""
    error = all_of([row.error for row in bad], heading, advice)
    error.rows = {row.source: message_of(row.error) for row in bad}
    return error


def all_of(
    errors: Sequence[LeasewrightError], heading: str = "", advice: str = ""
) -> LeasewrightError:
    """A hint that many of them share is given once, at the end."""
    lines = heading, each_problem([*map(message_of, errors)]), advice
    hint = Hint.of(*(error.hint for error in errors[: limits.PROBLEMS_SHOWN]))
    return type(errors[0])("\n".join(filter(None, lines)), hint=hint)


def identity(job: NewJob, digests: Mapping[InputFile, str], cipher: Sealer | None) -> str:
    """What a row asks for, as a sheet would show it: 2 and "2" are the same, and None is nothing.

    It is stored, and outlives the job. A change here would send remembered rows again.
    """
    return _identity(job, shown_arguments(job), digests, cipher)


def identities(
    job: NewJob, digests: Mapping[InputFile, str], cipher: Sealer | None
) -> tuple[str, str]:
    """Those of its two `forms`. The second is empty if it is offered nothing."""
    args, offered = from_json(job.args), _offered(job)
    shown = _all_shown(args)
    own = _identity(job, shown, digests, cipher)
    if not offered:
        return own, ""
    apart = offered.keys().isdisjoint(args)
    both = _all_shown(offered) | shown if apart else _all_shown(offered | args)
    return own, _identity(job, both, digests, cipher)


def _identity(
    job: NewJob, shown: Mapping[str, str], digests: Mapping[InputFile, str], cipher: Sealer | None
) -> str:
    files = {}
    for name, given in job.files.items():
        each = each_file({name: given})
        files[header_key(name)] = [(folded(_stored_name(file)), digests[file]) for file in each]
    return _digest(job, [shown, files, *job.waits()], cipher)


def shown_arguments(job: NewJob) -> dict[str, str]:
    return _all_shown(from_json(job.args))


def _all_shown(args: Mapping[str, Any]) -> dict[str, str]:
    return {header_key(name): text for name, value in args.items() if (text := _shown(value))}


def _offered(job: NewJob) -> dict[str, Any] | None:
    return from_json(job.notation).get(OFFERED) if job.notation else None


def stored_identity(job: NewJob, cipher: Sealer | None) -> str:
    """For a job whose files are all in the blob store."""
    return identity(job, stored_digests(job), cipher)


def exact_digests(
    job: NewJob, digests: Mapping[InputFile, str], cipher: Sealer | None
) -> list[str]:
    """What release 1.1 stored for the row: for `--skip-sent`, and in a batch."""
    files = {
        name: [(_stored_name(file), digests[file]) for file in each_file({name: given})]
        for name, given in job.files.items()
    }
    return [
        _digest(job, [json.loads(job.args), files, *job.waits()], cipher),
        job.fingerprint(digests, cipher),
    ]


def forms(job: NewJob, *, waiting: bool = True) -> list[NewJob]:
    """The job, and then the other ways to ask for the same work.

    It may get an argument that it is offered. To `--skip-sent`, `waiting` does not count.
    """
    found = [job]
    if offered := _offered(job):
        found.append(replace(job, args=json.dumps(offered | json.loads(job.args))))
    if not (waiting or job.references) and (job.after or job.after_batch):
        found += [replace(each, after=(), after_batch=None) for each in found]
    return found


def offered_like(new: NewJob, old: NewJob) -> NewJob:
    """The row, which only offers an argument if its job is offered the same."""
    offered, args = json.loads(old.notation or "{}").get(OFFERED, {}), json.loads(new.args)
    same = [name for name in args if offered.get(header_key(name)) == _shown(args[name])]
    if not same:
        return new
    notation = {n: said for n, said in conventions(new).items() if n not in same}
    rest = to_json(ARGUMENTS, {n: v for n, v in args.items() if n not in same})
    return replace(new, args=rest, notation=json.dumps(notation | {OFFERED: offered}))


def row_key(task: str, key: str | None) -> str | None:
    # A second task may work through the same rows.
    return key and f"{task} {key}"


def _digest(job: NewJob, asked: list[Any], cipher: Sealer | None) -> str:
    assert cipher
    facts = [job.task, job.route, (job.region or "").casefold(), *asked]
    return cipher.keyed(hashlib.sha256(_spell(facts).encode()).hexdigest())


def _stored_name(file: InputFile) -> str:
    return file.name if isinstance(file, StoredFile) else safe_file_name(file.name)


def _shown(value: Any) -> str:
    if not isinstance(value, str):
        whole = isinstance(value, float) and value.is_integer()
        return "" if value is None else _spell(int(value) if whole else value)
    if len(value) > 5 and value[0].isalnum() and "\r" not in value:
        return value
    if value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return _spell(json.loads(value))
    if len(value) < 6 and value.lower() in ("true", "false"):
        return value.lower()
    return value.replace("\r\n", "\n") if value.strip() else ""


def absent(name: str, number: int) -> StoredFile:
    """It stands for a file that a row names and its sender lacks. The row's job may have it."""
    return StoredFile(name, "", number)


def is_absent(file: InputFile) -> bool:
    return isinstance(file, StoredFile) and not file.blob


def conventions(job: NewJob) -> dict[str, str]:
    said: dict[str, str] = from_json(job.notation) if job.notation else {}
    said.pop(OFFERED, None)
    return said


def spelling(job: NewJob) -> str:
    """What may differ between two jobs with one identity, and yet matter to their task."""
    return _spell([json.loads(job.args), conventions(job)])


def completed(new: NewJob, old: NewJob, keeps: Callable[[str], bool]) -> NewJob:
    """The row with what its job has for absent files, and for the names that it `keeps`.

    Those are arguments, as `header_key` gives them, and ROUTE, REGION and WAITS.
    """
    cells, values = json.loads(new.args), json.loads(old.args)
    now = args, files, references = dict(cells), dict(new.files), dict(new.references or {})
    before = values, old.files, old.references or {}
    given, had = (
        {header_key(name): name for part in each for name in part} for each in (now, before)
    )
    for key in given | had:
        name, former = given.get(key, ""), had.get(key, "")
        exported = new.from_table and not old.from_table and name not in files
        if keeps(key) or (exported and _stands_for(cells.get(name), former, before)):
            for part, earlier in zip(now, before, strict=True):
                part.pop(name, None)
                if former in earlier:
                    part[former] = earlier[former]
        elif name in files and former in old.files:
            files |= _with_own_files({name: files[name]}, {former: old.files[former]})
    unchanged = {name for name in args if name in values and args[name] == values[name]}
    notation = {n: said for n, said in conventions(old).items() if n in unchanged} | {
        name: said
        for name, said in json.loads(new.notation or "{}").items()
        if name == OFFERED or args.get(name) == cells[name]
    }
    waiting = old if keeps(WAITS) else new
    return replace(
        new,
        args=to_json(ARGUMENTS, args, len(new.args) + len(old.args)),
        files=files,
        references=references or None,
        notation=json.dumps(notation) if notation or new.notation else None,
        carried=(*new.carried, *old.carried),
        route=old.route if keeps(ROUTE) or new.route == NOWHERE else new.route,
        region=old.region if keeps(REGION) else new.region,
        after=waiting.after,
        after_batch=waiting.after_batch,
        key=new.key or old.key,
        priority=new.priority or old.priority,
        run_at=new.run_at or old.run_at,
    )


def _stands_for(cell: Any, name: str, before: Sequence[Mapping[str, Any]]) -> bool:
    """Whether the cell is what an export wrote for an argument that came from no table."""
    values, _, references = before
    if name in references:
        return "_of(" in str(cell)
    if name in values and isinstance(value := values[name], float):
        with suppress(TypeError, ValueError):
            return f"{float(cell):.15g}" == f"{value:.15g}"
    return name in values and _shown(cell) == _shown(values[name])


def _with_own_files(named: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    by_name: dict[str, list[StoredFile]] = {}
    for file in each_file(own):
        by_name.setdefault(folded(file.name), []).append(file)

    def found(file: InputFile) -> InputFile:
        alike = by_name.get(folded(file.name)) if is_absent(file) else None
        return alike.pop(0) if alike else file

    return map_files(named, found)
