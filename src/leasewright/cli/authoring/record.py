"""`leasewright record`."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import logs, output
from leasewright.cli.options import LEASE_WAIT, LeaseWait, connect, seconds
from leasewright.cli.profiles.login import on_enter
from leasewright.cli.signals import signals_as_ctrl_c
from leasewright.errors import Conflict, InvalidInput, StorageError

if TYPE_CHECKING:
    from leasewright.authoring.recording.task_file import TaskFile


def command(
    url: Annotated[str, typer.Argument(metavar="URL", help="The page to start on.")],
    profile: Annotated[
        str, typer.Option("--profile", metavar="NAME", help="The profile to record on.")
    ],
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file to write the task to.")
    ] = None,
    name: Annotated[str, typer.Option(metavar="TASK", help="The task's name.")] = "recorded",
    timeout: LeaseWait = LEASE_WAIT,
) -> None:
    """Record what you do on a signed-in profile, as a task file."""
    from leasewright.authoring.recording import recorder
    from leasewright.authoring.recording.recorder import Recording
    from leasewright.authoring.recording.task_file import check_task_name, write_task
    from leasewright.client.client import backend_of
    from leasewright.client.connection import run_blocking

    logs.configure()
    wait = seconds("--timeout", timeout)
    check_task_name(name)
    if to is not None:
        _check_new(to)
    with signals_as_ctrl_c(), connect() as client:
        backend = backend_of(client)
        recording = Recording(recorder.check_start(backend, profile, url))
        output.note(f"What you click really happens on the site, as profile {profile}.")
        output.note("When you have finished, close the window or press Enter here.")
        try:
            run_blocking(
                recorder.record(backend, profile, recording, on_enter(), wait, _say_waiting)
            )
        except KeyboardInterrupt:
            if recording.script is None:
                raise
        finally:
            if recording.script is not None:
                _deliver(write_task(name, recording), to, profile)


def _check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise Conflict(f"{path} exists, and record overwrites nothing. Give --to another name.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InvalidInput(
            f"{path.parent} is not a folder that you can write to. Give --to another path."
        )


def _say_waiting(why: str) -> None:
    output.note(f"Waiting for the lease: {why}")


def _deliver(task: "TaskFile", to: Path | None, profile: str) -> None:
    text = output.inert(task.text)
    try:
        if to is None:
            print(text, end="")
        else:
            _write(text, to)
    finally:
        for secret in task.secrets:
            store = f"leasewright profile secret set {shlex.quote(profile)} {secret}"
            output.note(f"A password that you typed was left out. Store it with: {store}")
        for line in task.advice:
            output.note(line)


def _write(text: str, path: Path) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        print(text, end="")
        raise StorageError(
            f"Could not write {path}: {error.strerror}. Copy the task from standard output."
        ) from None
    output.note(f"Wrote {path}.")
