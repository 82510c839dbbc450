"""`leasewright record`."""

import contextlib
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import logs, output
from leasewright.cli.options import LEASE_WAIT, LeaseWait, connect, seconds
from leasewright.cli.profiles.login import on_enter
from leasewright.cli.signals import signals_as_ctrl_c
from leasewright.errors import Conflict, InvalidInput, LeasewrightError, StorageError

if TYPE_CHECKING:
    from leasewright.authoring.recording.kept import Kept
    from leasewright.authoring.recording.recorder import Recording
    from leasewright.authoring.recording.task_file import TaskFile
    from leasewright.client.client import Client


def command(
    url: Annotated[str | None, typer.Argument(metavar="URL", help="The page to start on.")] = None,
    profile: Annotated[
        str | None, typer.Option("--profile", metavar="NAME", help="The profile to record on.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file to write the task to.")
    ] = None,
    name: Annotated[str, typer.Option(metavar="TASK", help="The task's name.")] = "recorded",
    submit: Annotated[
        str | None,
        typer.Option(
            metavar="STEP",
            help="Write the task again from its last recording, with this step as the submission: "
            "4, 4-6 or none. It takes no URL, and opens no window.",
        ),
    ] = None,
    timeout: LeaseWait = LEASE_WAIT,
) -> None:
    """Record what you do on a signed-in profile, as a flow. With no write it is a plain task."""
    from leasewright.authoring.recording import kept, recorder
    from leasewright.authoring.recording.task_file import check_task_name, write_task
    from leasewright.client.client import backend_of
    from leasewright.client.connection import run_blocking

    logs.configure()
    wait = seconds("--timeout", timeout)
    check_task_name(name)
    if submit is not None:
        if url is not None:
            raise InvalidInput("--submit chooses a step of the last recording. Leave out the URL.")
        with connect() as client:
            last = kept.load(backend_of(client), name)
            _check_new(to, last.text)
            return _deliver(client, name, last, write_task(name, last.read, submit), to)
    if url is None or profile is None:
        raise InvalidInput("Give the URL of the page to start on, and a --profile.")
    _check_new(to)
    with signals_as_ctrl_c(), connect() as client:
        backend = backend_of(client)
        recording = recorder.Recording(recorder.check_start(backend, profile, url))
        output.note(f"What you click really happens on the site, as profile {profile}.")
        output.note(
            "Do the job once, up to its download. Then close the window or press Enter here."
        )
        try:
            run_blocking(
                recorder.record(backend, profile, recording, on_enter(), wait, _say_waiting)
            )
        except KeyboardInterrupt:
            if recording.script is None:
                raise
        finally:
            if recording.script is not None:
                _hand_over(client, name, profile, recording, to)


def _check_new(path: Path | None, ours: str | None = None) -> None:
    """Only a file that is still as we wrote it may be replaced."""
    if path is None or _holds(path, ours):
        return
    if os.path.lexists(path):
        what = "overwrites nothing" if ours is None else "overwrites nothing that you have changed"
        raise Conflict(f"{path} exists, and record {what}. Give --to another name.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InvalidInput(
            f"{path.parent} is not a folder that you can write to. Give --to another path."
        )


def _holds(path: Path, text: str | None) -> bool:
    return bool(text) and path.is_file() and path.read_text("utf-8", "replace") == text


def _say_waiting(why: str) -> None:
    output.note(f"Waiting for the lease: {why}")


def _hand_over(
    client: "Client", name: str, profile: str, recording: "Recording", to: Path | None
) -> None:
    """The recording may have been paid for, so even a fault of ours must not lose its steps."""
    from leasewright.authoring.recording.kept import Kept
    from leasewright.authoring.recording.reading import read_steps
    from leasewright.authoring.recording.task_file import bare_steps, write_task

    try:
        last = Kept(read_steps(recording), profile)
        task = write_task(name, last.read)
    except Exception as error:
        _write(output.inert(bare_steps(recording)), to, replace=False)
        # The error's own words could quote a password.
        raise LeasewrightError(
            f"Could not make a task of this recording ({type(error).__name__}). Its steps are in "
            f"{to or 'the standard output'} as comments. Write the flow from them."
        ) from None
    _deliver(client, name, last, task, to)


def _deliver(client: "Client", name: str, last: "Kept", task: "TaskFile", to: Path | None) -> None:
    from leasewright.authoring.recording import kept
    from leasewright.client.client import backend_of

    text = output.inert(task.text)
    try:
        _write(text, to, replace=to is not None and _holds(to, last.text))
    finally:
        with contextlib.redirect_stdout(sys.stderr):
            _explain(task, name, last, to)
        last.text = text
        kept.save(backend_of(client), name, last)


def _write(text: str, path: Path | None, *, replace: bool) -> None:
    if path is None:
        print(text, end="")
        return
    try:
        with path.open("w" if replace else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        print(text, end="")
        raise StorageError(
            f"Could not write {path}: {error.strerror}. Copy the task from standard output."
        ) from None
    output.note(f"Wrote {path}.")


def _explain(task: "TaskFile", name: str, last: "Kept", to: Path | None) -> None:
    say, profile = output.say, shlex.quote(last.profile)
    file = shlex.quote(str(to or f"{name}.py"))
    say()
    output.print_table(
        ["Step", "Phase", "Does", "Wrote"],
        [
            (
                number,
                row.phase or "run",
                output.one_line(row.does, 40),
                output.one_line(row.wrote, 60),
            )
            for number, row in enumerate(task.rows, 1)
        ],
    )
    say()
    numbered = list(enumerate(task.rows, 1))
    again = f"leasewright record --name {name} --submit STEP" + f" --to {file}" * bool(to)
    if task.is_flow:
        submits = [number for number, row in numbered if row.phase == "submit"]
        say(f"It is a flow, which runs {_steps(submits)} only once for each job.")
        repeated = ("configure", "enter", "collect")
        if others := [number for number, row in numbered if row.wrote and row.phase in repeated]:
            say(
                f"The site was also written to by {_steps(others)}, which a retry or a rehearsal "
                "may repeat. If that costs or cannot be undone, choose again, as in --submit "
                f"{min(others + submits)}-{max(others + submits)}."
            )
        say(f"To choose another step, without recording again: {again}")
    else:
        say("It is a plain task, which a retry repeats from its start.")
        say(f"If a step costs or cannot be undone, make it a flow with: {again}")
    for secret in last.read.secrets:
        store = f"leasewright profile secret set {profile} {secret}"
        say(f"A password that you typed was left out. Store it with: {store}")
    for line in task.advice:
        say(line)
    if task.arguments:
        say(f"Its arguments, which are a sheet's columns: {', '.join(task.arguments)}")
    if task.is_flow:
        rehearse = f"leasewright run {file} {name} --profile {profile} --rehearse"
        for argument, text in task.taken.items():
            rehearse += f" --arg {argument}={shlex.quote(f'{text} 2')}"
        say(f"{'Try' if to else f'Save it as {file}, and try'} it up to the submit: {rehearse}")


def _steps(numbers: list[int]) -> str:
    *rest, last = map(str, numbers)
    return f"steps {', '.join(rest)} and {last}" if rest else f"step {last}"
