"""`leasewright probe`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leasewright import system
from leasewright.cli import folder_app
from leasewright.cli.options import LEASE_WAIT, AsJson, LeaseWait, connect, seconds
from leasewright.cli.output import note, print_json, say
from leasewright.errors import InvalidInput
from leasewright.model.values import quoted

if TYPE_CHECKING:
    from leasewright.probe.verifiers import Judge
    from leasewright.tasks.spec import TaskSpec

_FORMS = (
    "Probe a page with: leasewright probe URL --profile P --field SELECTOR\n"
    "Probe a flow with: leasewright probe --app FILE --flow TASK --profile P "
    "--first NAME=VALUE --second NAME=VALUE"
)


def _text(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


def command(
    profile: Annotated[str, _text("--profile", "NAME", "The profile to probe with.")],
    url: Annotated[
        str | None,
        typer.Argument(metavar="[URL]", help="The page. Each tab gets its own {workspace} in it."),
    ] = None,
    field: Annotated[str | None, _text("--field", "SELECTOR", "Page: the field to fill.")] = None,
    autosave: Annotated[
        str, _text("--autosave", "TIME", "Page: a wait longer than the site's autosave delay.")
    ] = "2s",
    app: Annotated[str | None, _text("--app", "FILE", "The task file, with its hooks.")] = None,
    flow: Annotated[str | None, _text("--flow", "TASK", "The flow to probe.")] = None,
    first: Annotated[
        list[str] | None, _text("--first", "NAME=VALUE", "Flow: job A's argument, or file's path.")
    ] = None,
    second: Annotated[
        list[str] | None, _text("--second", "NAME=VALUE", "Flow: job B's argument, or file's path.")
    ] = None,
    both: Annotated[
        list[str] | None, _text("--arg", "NAME=VALUE", "Flow: an argument of both jobs.")
    ] = None,
    judge: Annotated[
        str | None,
        _text("--judge", "NAME", "Flow: a function beside it that says if a job kept its input."),
    ] = None,
    submit: Annotated[
        bool, typer.Option("--submit", help="Flow: go ahead and make real submissions.")
    ] = False,
    headed: Annotated[bool, typer.Option("--headed", help="Show the browser.")] = False,
    timeout: LeaseWait = LEASE_WAIT,
    as_json: AsJson = False,
) -> None:
    """Find by experiment what two tabs share on a site.

    With a URL and --field it fills that field in two tabs, and submits nothing. With --app and
    --flow it runs two jobs in forced orders, which makes real submissions and needs --submit.
    Each job runs several times, and {workspace} in an argument becomes a new name in each run.
    """
    import asyncio

    from leasewright.cli.questions.prompt import at_the_terminal
    from leasewright.cli.signals import signals_as_ctrl_c
    from leasewright.probe.api import probe_flow, probe_page
    from leasewright.probe.flow import FlowProbe
    from leasewright.tasks.app import registry_of
    from leasewright.tasks.loading import load_app

    shared: dict[str, Any] = {
        "profile": profile,
        "lease_wait": seconds("--timeout", timeout),
        "headless": not headed,
    }
    work: Any
    with connect() as client:
        # Backing off holds up workers only.
        if not (found := client.profiles.get(profile)).ready and not found.retry_at:
            note(f"The probe needs a ready profile, and waits up to {timeout}. {found.detail}")
        if url and field and not (flow or first or second or both or judge or submit):
            if found.identity and not found.identity_learned:
                app = app or folder_app.take()  # Only its check can tell who is signed in.
            hooks, pause = load_app(app) if app else None, seconds("--autosave", autosave)
            work = probe_page(client, url, field, app=hooks, autosave=pause, **shared)
        elif flow and not (url or field):
            if not (app := app or folder_app.take(flow)):
                raise InvalidInput(
                    f"No {folder_app.FILE} in this folder has the flow {quoted(flow)}.",
                    hint="Name its file with --app FILE.",
                )
            tasks = load_app(app)
            spec = registry_of(tasks).find(flow)
            a, b = (_arguments(spec, both) | _arguments(spec, own) for own in (first, second))
            decide = _find_judge(spec, judge) if judge else None
            probe = FlowProbe(spec, a, b, decide)
            if not submit:
                raise InvalidInput(probe.warning(profile, "To go ahead, add --submit."))
            note(probe.warning(profile))
            work = probe_flow(client, tasks, flow, a, b, submit=True, judge=decide, **shared)
        else:
            raise InvalidInput(f"These options name neither one page nor one flow.\n{_FORMS}")
        with (
            signals_as_ctrl_c(),
            at_the_terminal(client),
            asyncio.Runner(loop_factory=system.console.LOOP_FACTORY) as runner,
        ):
            report = runner.run(work)
    if as_json:
        print_json(report.to_json())
    else:
        say("\n".join(report.lines()))


def _arguments(spec: "TaskSpec", pairs: list[str] | None) -> dict[str, Any]:
    """A value is a path where the flow declares a `File`. Repeating one makes a list of files."""
    declared = spec.arguments.schema().get("properties", {})
    given: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InvalidInput("Write each argument as NAME=VALUE.")
        schema = json.dumps(declared.get(name))
        is_file = '"format": "binary"' in schema
        if is_file and '"type": "array"' in schema:
            given.setdefault(name, []).append(Path(value).absolute())
        elif name in given:
            raise InvalidInput(f"The argument {name} is given twice for one job.")
        else:
            given[name] = Path(value).absolute() if is_file else value
    return given


def _find_judge(spec: "TaskSpec", name: str) -> "Judge":
    judge: Judge | None = getattr(sys.modules[spec.target.__module__], name, None)
    if judge is None:
        raise InvalidInput(f"The file of task {spec.name} has no function {name} to judge with.")
    return judge
