"""`leasewright backup`, `restore` and `job resolve-restored`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import output
from leasewright.cli.options import AsJson, connect, seconds
from leasewright.errors import InvalidInput

if TYPE_CHECKING:
    from leasewright.upkeep.backing_up import Backup
    from leasewright.upkeep.restoring import RestoreSummary

_FORGOTTEN = """\
The store knows nothing of what happened after its last commit:
- Jobs that were enqueued since are gone. Look at the site before you send them again, even by key.
- Jobs that were cancelled since will run, and profiles that were added since are not asked.
- Scheduled jobs that fell due since are skipped.
- Logins are as they were then, and may need signing in again.
- Profiles, secrets and tags that were removed since are back, and pauses set since are gone.
- If the home was put back too, so was its file `token`. If you had replaced that, do so again.
A worker that still runs on the old database would submit the same jobs. Stop it first."""


def backup(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Leave out files that the store has lost.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy the database and the blobs, but not the key. Workers may keep running."""
    with connect() as client:
        made = client.backup(folder, skip_damaged=skip_damaged)
    if as_json:
        output.print_json(made)
    else:
        output.say(f"Backed up {_contents(made)} to {made.folder}.")
        output.note("The key is not in it, and a restore needs the key. Keep it somewhere else.")
    _note_skipped(made)


def restore(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="What `backup` made.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only check the backup and the key.")
    ] = False,
    in_place: Annotated[
        bool,
        typer.Option(
            "--in-place",
            help="No folder: the database was put back by other means, or failed over.",
        ),
    ] = False,
    nothing_lost: Annotated[
        bool,
        typer.Option(
            "--nothing-lost", help="No folder: the database was taken for an old copy, and is not."
        ),
    ] = False,
    settle: Annotated[
        str, typer.Option(metavar="TIME", help="How long old leases and requests get to end.")
    ] = "60s",
    as_json: AsJson = False,
) -> None:
    """Fill an empty store from a backup. Unfinished flows go through recover first."""
    if (folder is not None) + in_place + nothing_lost != 1 or (check and folder is None):
        raise InvalidInput("Give one of FOLDER, FOLDER --check, --in-place or --nothing-lost.")
    wait = seconds("--settle", settle)
    result: object = {}
    with connect() as client:
        if nothing_lost:
            client.mark_nothing_lost()
            lines = ["Workers may use this store. No job was changed."]
        elif folder is None:
            result = marked = client.mark_restored(settle=wait)
            lines = _consequences(marked, wait)
        elif check:
            result = found = client.check_backup(folder)
            lines = [f"The backup of {_when(found)} is whole, and has {_contents(found)}."]
            _note_skipped(found)
        else:
            result = restored = client.restore(folder, settle=wait)
            lines = [f"Restored {_contents(restored.backup)}, as of {_when(restored.backup)}."]
            lines += _consequences(restored, wait)
            _note_skipped(restored.backup)
    if as_json:
        output.print_json(result)
    else:
        output.say("\n".join(lines))
    if not (check or nothing_lost):
        output.note(_FORGOTTEN)


def resolve_restored(
    not_submitted: Annotated[
        bool, typer.Option("--not-submitted", help="The site took none of them: start again.")
    ] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Do not run them.")] = False,
    every: Annotated[
        bool, typer.Option("--all", help="Also those that recover has yet to look for.")
    ] = False,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Only this task's.")] = None,
    after: Annotated[int, typer.Option(metavar="ID", help="Only newer jobs.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Settle the jobs that a restore left to a person, once you have looked at the site."""
    from leasewright.model.values import count

    if not_submitted == cancel:
        raise InvalidInput("Give one of --not-submitted or --cancel.")
    with connect() as client:
        done = client.resolve_restored(
            not_submitted=not_submitted, cancel=cancel, all=every, task=task, after=after
        )
    if as_json:
        output.print_json(done)
        return
    output.say(f"{'Cancelled' if cancel else 'Resolved'} {count(done.resolved, 'job')}.")
    if done.left:
        output.say(f"Still in doubt: {done.left:,}. See: leasewright job list --state in_doubt")


def _contents(backup: "Backup") -> str:
    from leasewright.model.values import count

    return (
        f"{count(backup.profiles, 'profile')}, {count(backup.jobs, 'job')} and "
        f"{count(backup.blobs, 'file')} ({output.size(backup.size)})"
    )


def _when(backup: "Backup") -> str | None:
    return output.local_time(backup.created_at)


def _note_skipped(backup: "Backup") -> None:
    for key in backup.skipped:
        output.note(f"Blob {key} was damaged or missing in the store, and is not in the backup.")


def _consequences(marked: "RestoreSummary", wait: float) -> list[str]:
    from leasewright.model.values import count
    from leasewright.upkeep.restoring import Search

    lines = [f"Ended {count(marked.leases, 'lease')}. No new one is given for {wait:g} s."]
    if marked.in_doubt:
        lines.append(
            f"In doubt: {count(marked.in_doubt, 'job')}. A worker runs recover for each first. "
            "Settle what it leaves with: leasewright job resolve-restored"
        )
    if marked.undecided:
        lines.append(
            f"Of a task or for a profile that is not known yet: {count(marked.undecided, 'job')}. "
            "A flow among them will be in doubt too."
        )
    if marked.recover_calls:
        lines.append(str(Search(marked.recover_calls, marked.recover_profiles)))
    if marked.recover_profiles > 1:
        lines.append(
            "A recover that raises NotSubmitted(history=...) answers for many jobs at once."
        )
    if marked.repeated:
        lines.append(f"Of plain tasks, which simply run again: {count(marked.repeated, 'job')}.")
    if names := marked.unconfirmed_tokens:
        lines.append(
            f"Refused until confirmed: {count(len(names), 'token')} ({', '.join(names)}). Any of "
            "them may have been removed since. See their roles with: leasewright token list. "
            "Confirm those that should still work with: leasewright token confirm NAME..."
        )
    return lines
