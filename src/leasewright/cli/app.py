"""Puts the commands together. A command's module is loaded only once the command is named."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

from leasewright.cli.options import group, loading
from leasewright.version import VERSION

# Each command's function or group, and its line in the help.
COMMANDS = {
    "demo": ("authoring.demo.command", "Run a batch of jobs against a small site of its own."),
    "init": (
        "authoring.init.command",
        "Write a starter task file and its test, and make the store.",
    ),
    "run": ("authoring.run.command", "Run one job here and now, and print its result as JSON."),
    "enqueue": ("jobs.enqueue.command", "Add a job, or a file of jobs, and print their ids."),
    "worker": ("services.worker.command", "Run jobs, until Ctrl-C or SIGTERM."),
    "status": ("upkeep.status.command", "Show what needs a person, and the workers."),
    "record": (
        "authoring.record.command",
        "Record what you do on a signed-in profile, as a task file.",
    ),
    "probe": ("authoring.probe.command", "Find by experiment what two tabs share on a site."),
    "serve": ("services.serve.command", "Serve the control room, the HTTP API and the metrics."),
    "mcp": ("services.mcp.command", "Serve tasks and signed-in tabs to an AI agent."),
    "doctor": ("upkeep.maintenance.doctor", "Check the browser, the store and the proxies."),
    "audit": ("upkeep.maintenance.audit", "Check the history against the guarantees."),
    "prune": ("upkeep.maintenance.prune", "Delete old final jobs, with their events and files."),
    "backup": ("upkeep.backup.backup", "Copy the database and the blobs, but not the key."),
    "restore": ("upkeep.backup.restore", "Fill an empty store from a backup."),
    "profile": ("profiles.profile.app", "Add browser profiles, sign them in and look after them."),
    "account": ("profiles.account.app", "Pause accounts and set their pace."),
    "job": ("jobs.job.app", "Follow jobs, act on them and fetch their files."),
    "batch": ("jobs.batch.app", "Follow a batch, act on it, and get its sheet and files back."),
    "question": ("questions.question.app", "See and answer what jobs and hooks have asked."),
    "task": ("authoring.task.app", "Pause and resume tasks, and check new code against jobs."),
    "token": ("services.token.app", "Let people into the control room and the API."),
    "schedule": ("jobs.schedule.app", "See when tasks run by the clock."),
}
_MORE = {
    "job": {
        "resolve-restored": "upkeep.backup.resolve_restored",
        "edit": "jobs.edit.edit",
        "dismiss": "jobs.dismiss.dismiss",
    }
}


def _find(place: str) -> Any:
    module, name = place.rsplit(".", 1)
    return getattr(import_module(f"leasewright.cli.{module}"), name)


def load_command(name: str) -> Any:
    with loading():
        found, built = _find(COMMANDS[name][0]), group("")
        if not isinstance(found, typer.Typer):
            built.command(name)(found)
            return get_command(built)
        built.add_typer(found, name=name)
        command: Any = get_command(built)
        command = command.commands[name]
        for word, place in _MORE.get(name, {}).items():
            (one := group("")).command(word)(_find(place))
            command.add_command(get_command(one))
        return command


class _Root(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if name := next((word for word in args if word in COMMANDS), None):
            self.add_command(load_command(name))
        if ctx.resilient_parsing:
            _skip_checks(self, ctx)
        return super().parse_args(ctx, args)


def _skip_checks(command: Any, ctx: Any) -> None:
    """Completion needs no checked values, and Typer would load pydantic to check them."""
    for parameter in command.get_params(ctx):
        parameter.process_value = lambda _, value: value
    for each in getattr(command, "commands", {}).values():
        _skip_checks(each, ctx)


app = group("A job queue for Playwright work on logged-in browser profiles.", completion=True)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"leasewright {VERSION}")
        raise typer.Exit


@app.callback(cls=_Root)
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass
