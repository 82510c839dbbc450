"""`leasewright status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import output
from leasewright.cli.exit_codes import FAILED
from leasewright.cli.options import AsJson, connect

if TYPE_CHECKING:
    from leasewright.model.status import Status


def command(
    dismiss: Annotated[
        str | None,
        typer.Option(metavar="WORKER", help="First take this dead worker off the list."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what needs a person, the workers and agents' budgets. Exits 1 if a person is needed."""
    with connect() as client:
        if dismiss is not None:
            client.dismiss_worker(dismiss)
        status = client.status()
    if as_json:
        output.print_json(status)
    else:
        _print(status)
    if any(status.needs_person.values()):
        raise typer.Exit(FAILED)


def _print(status: "Status") -> None:
    needs = [[kind.replace("_", " "), f"{n:,}"] for kind, n in status.needs_person.items() if n]
    output.print_table(["Needs a person", "Count"], needs)
    if not needs:
        output.say("Nothing needs a person.")
    output.say()
    states = [(each, "stopping" if each.stopping else "alive", "") for each in status.workers]
    states += [(each, "dead", ", ".join(map(str, each.jobs))) for each in status.dead_workers]
    output.print_table(
        ["Worker", "State", "Last heard", "Tasks", "Profiles", "Was running"],
        (
            [
                each.name,
                output.state(state),
                output.local_time(each.seen_at),
                ", ".join(each.tasks),
                ", ".join(each.profiles),
                jobs,
            ]
            for each, state, jobs in states
        ),
    )
    if not status.workers:
        output.say("No worker is running.")
    if status.stalled_schedules:
        output.say()
    output.print_table(
        ["Schedule of", "Cron", "Missed", "Why it makes no jobs"],
        (
            [each.task, each.cron, output.local_time(each.missed_at), each.detail]
            for each in status.stalled_schedules
        ),
    )
    if status.agent_budgets:
        output.say()
        output.print_table(
            ["Agent on", "Unit", "Budget", "Spent", "Set aside", "Left", "Last used"],
            (
                [
                    ", ".join(each.profiles),
                    each.unit,
                    each.budget,
                    *(f"{n:,f}" for n in (each.spent, each.set_aside, each.budget_left)),
                    output.local_time(each.used_at),
                ]
                for each in status.agent_budgets
            ),
        )
        output.say("What an agent clicks in a tab is not counted.")
