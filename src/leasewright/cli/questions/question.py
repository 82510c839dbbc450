"""`leasewright question`."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from leasewright.cli import output
from leasewright.cli.options import AsJson, connect, group
from leasewright.errors import Conflict, InvalidInput
from leasewright.model import limits

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.model.questions import QuestionRecord

app = group("See and answer what jobs and hooks have asked a person.")

_TABLE_ROWS = 50
_PAGE = 500

Id = Annotated[int, typer.Argument(metavar="ID", min=0, max=limits.JOB_ID, help="The question.")]


@app.command("list")
def list_(
    job: Annotated[int | None, typer.Option(metavar="ID", help="Only this job's.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="NAME", help="Only this batch's.")] = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Only this task's.")] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those asked on this profile.")
    ] = None,
    ended: Annotated[
        bool, typer.Option("--ended", help="Those that are no longer open too, all by age.")
    ] = False,
    after: Annotated[int, typer.Option(metavar="ID", help="Only newer questions.")] = 0,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=limits.PAGE_SIZE,
            help=f"At most this many. If left out: {_TABLE_ROWS} in a table, and all as JSON.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the open questions: first those that expire, then the others, oldest first."""
    wanted = {"job": job, "batch": batch, "task": task, "profile": profile, "ended": ended}
    with connect() as client:
        kinds = [None] if ended else [True, False]
        found = chain(*(_each(client, after, expiring=kind, **wanted) for kind in kinds))
        if as_json:
            output.print_json(islice(found, limit))
            return
        shown = list(islice(found, limit or _TABLE_ROWS))
        _print_table(shown)
        if limit is None and next(found, None):
            # One that expires may be newer than all the rest.
            last = shown[-1].id if ended or not shown[-1].expires_at else None
            more = f" or --after {last}" if last else ""
            output.note(f"Only the first {_TABLE_ROWS}. For more, use --limit{more}.")
    if first := next((each for each in shown if each.open), None):
        output.note(f"Answer the first with: leasewright question answer {first.id}")
    elif not shown:
        output.note("No questions found." if ended else "No open questions found.")


@app.command()
def show(
    id: Id,
    to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save its files, and the picture of its tab, in DIR/ID."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a question with its choices, and its answer if it has one."""
    from leasewright.client.prompt import text
    from leasewright.client.waiting.asking import how_to_answer

    with connect() as client:
        question = client.questions.get(id)
        lines = list(text.lines(client.questions, question, to and to / str(id)))
    if as_json:
        output.print_json(question)
        return
    output.say("\n".join(lines))
    if not question.open:
        output.say(f"It was {text.ending(question)}")
    if to is None and text.has_files(question):
        output.note(f"Save its files and pictures with: leasewright question show {id} --to DIR")
    if question.open:
        output.note(f"Answer it with: {how_to_answer(question)}")


class _Discreet(TyperCommand):
    """The parser's own errors repeat the words that they refuse, which may be a secret."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except (typer.Exit, OSError):
            raise
        except Exception:
            raise InvalidInput(
                "Give the question's id, and then one VALUE, --choice N or nothing. Quote an "
                "answer that has spaces, and put -- before one that starts with a dash."
            ) from None


@app.command(cls=_Discreet)
def answer(
    id: Id,
    value: Annotated[
        str | None, typer.Argument(metavar="[VALUE]", help="The text, or a choice.")
    ] = None,
    choice: Annotated[
        int | None, typer.Option(metavar="N", help="A choice by its place, counted from 1.")
    ] = None,
) -> None:
    """Answer a question. The first answer counts.

    With no VALUE, it shows the question and asks at the terminal, or else reads standard input.
    Give a code in that way, since other users and the shell's history can read an argument.
    """
    from leasewright.cli.questions import words

    with connect() as client:
        if choice is None and value in (None, "-"):
            done = _ask(client, client.questions.get(id))
        else:
            done = client.questions.answer(id, value, choice=choice)
        given = "" if done.answer is None else f" with: {output.one_line(done.answer, 200)}"
        output.say(f"Answered question {id}{given or '.'}")
        if left := words.open_in(client):
            output.note(left)


def _ask(client: "Client", question: "QuestionRecord") -> "QuestionRecord":
    from leasewright.cli.signals import signals_as_ctrl_c
    from leasewright.cli.standard_input import StandardInput
    from leasewright.client.prompt import text
    from leasewright.client.prompt.keyboard import Prompt
    from leasewright.system import console

    if question.open and console.has_keyboard():
        with signals_as_ctrl_c():
            if done := Prompt(client.questions).ask(question):
                return done
        question = client.questions.get(question.id)
    elif question.open and (piped := StandardInput().whole("Answer")):
        return client.questions.answer(question.id, piped)
    if question.open:
        raise InvalidInput("No answer came. Type it at a terminal, pipe it in or give it as VALUE.")
    raise Conflict(f"Question {question.id} is no longer open. It was {text.ending(question)}")


def _each(client: "Client", after: int, **wanted: Any) -> "Iterator[QuestionRecord]":
    while page := client.questions.list(after=after, limit=_PAGE, **wanted):
        yield from page
        after = page[-1].id


def _print_table(questions: "list[QuestionRecord]") -> None:
    from leasewright.client.prompt import text

    output.print_table(
        ["Question", "Job", "Task", "Batch", "Row", "Profile", "Expires", "Text", "Choices", "End"],
        (
            [
                each.id,
                each.job,
                each.task,
                each.batch,
                each.row,
                each.profile,
                output.local_time(each.expires_at) if each.open else None,
                output.one_line(each.text, 200),
                output.one_line(", ".join(choice.text for choice in each.choices), 100),
                text.ending(each),
            ]
            for each in questions
        ),
    )
