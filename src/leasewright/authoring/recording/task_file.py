"""Makes a task file of a recording's steps, and says what its author should know of it."""

import keyword
from typing import NamedTuple
from urllib.parse import urlsplit

from leasewright.authoring.recording import split
from leasewright.authoring.recording.addresses import Address
from leasewright.authoring.recording.arguments import Arguments
from leasewright.authoring.recording.code import IMPORTS, Coder, indent, stops, supplied, whole_file
from leasewright.authoring.recording.flow_code import FlowCode
from leasewright.authoring.recording.passwords import Secrets
from leasewright.authoring.recording.recorder import Recording
from leasewright.authoring.recording.script import read_script
from leasewright.authoring.recording.steps import Step, Steps
from leasewright.errors import InvalidInput
from leasewright.model.values import check_name

_IMPORTED = {"app", "respelled", *(name for group in IMPORTS for name in group)}


class Row(NamedTuple):
    """A step, as its author is shown it."""

    phase: str
    does: str
    wrote: str


class TaskFile(NamedTuple):
    text: str
    is_flow: bool
    arguments: list[str]
    taken: dict[str, str]
    """The examples that name what the recording made, and which the site may not take again."""
    rows: list[Row]
    advice: list[str]
    """What its author has to check by hand."""


def check_task_name(name: str) -> None:
    if not name.isidentifier() or keyword.iskeyword(name) or name in _IMPORTED:
        raise InvalidInput(
            f"{name!r} cannot be the name of the task's function. Use one like send_invoice."
        )
    check_name("task", name)


def write_task(name: str, read: Steps, submit: str | None = None) -> TaskFile:
    """`submit` is the author's own choice of the step that submits, as `split.choose` takes it."""
    steps, advice, result = read.steps, [], Address("")
    if chosen := split.choose(steps, submit):
        flow = FlowCode(read, chosen)
        title = "".join(word[:1].upper() + word[1:] for word in name.split("_"))
        title += "Flow" * (title in _IMPORTED or keyword.iskeyword(title))
        lines, arguments, gaps = flow.lines(name, title), flow.arguments, flow.gaps
        phases = chosen.phases
        result = Address((flow.receipt and flow.receipt.value) or "")
        if left_out := [index + 1 for index in range(len(steps)) if index not in phases]:
            every = left_out + [index + 1 for index, phase in phases.items() if phase == "submit"]
            advice.append(
                "You pressed the button more than once, and a job presses it once. If the site "
                f"needs each press, use --submit {min(every)}-{max(every)}."
            )
        if flow.receipt and ", status=" in flow.receipt.given and not flow.checks_form:
            advice.append(
                "The only sign of success was the status of the site's answer. If it can refuse "
                "with that status too, make submit look for its confirmation."
            )
    else:
        arguments, phases = Arguments(steps, ""), dict.fromkeys(range(len(steps)), "")
        # A write that no step is known to have sent may be the one that pays.
        unsure = read.wrote_elsewhere and submit is None
        gaps = read.gaps
        lines = _function(name, steps, arguments, gaps, once=unsure)
        if unsure:
            advice.append(
                "A click that the recorder did not keep wrote, so the task has one attempt."
            )
    advice += [
        f"The task stops at its first line until you have seen to this: {gap}" for gap in gaps
    ]
    if any(step.dialog and not step.own_writes for step in steps):
        advice.append(
            "A dialog is dismissed. If you pressed OK there, change dismiss() to accept()."
        )
    rows = [
        Row(phases.get(index, "left out"), _does(step), _wrote(step) if wrote else "")
        for index, (step, wrote) in enumerate(zip(steps, split.likelihoods(steps), strict=True))
    ]
    names = [each.name for each in arguments.all]
    taken = {name: text for text, name in arguments.names.items() if result.is_named_after(text)}
    return TaskFile(whole_file(lines), bool(chosen), names, taken, rows, advice)


def bare_steps(recording: Recording) -> str:
    """The recorder's statements as comments, without passwords, for when no task can be made."""
    statements = read_script(recording.script or "", recording.url)
    secrets = Secrets(statements, recording.typing)
    lines = (line for each in statements for line in secrets.hide(each).splitlines())
    return "".join(f"# {line}\n" for line in lines)


def _function(
    name: str, steps: list[Step], arguments: Arguments, gaps: list[str], *, once: bool
) -> list[str]:
    coder = Coder(arguments)
    coder.add(*steps)
    own = [f"{each.name}: Annotated[{each.type}, {each.field}]" for each in arguments.all]
    parameters = [*supplied(coder.lines), *own]
    head = [f"def {name}({', '.join(parameters)}):"]
    if own:
        head = [f"def {name}(", *indent([f"{each}," for each in parameters]), "):"]
    return ["@app.task" + "(max_attempts=1)" * once, *head, *indent([*stops(gaps), *coder.lines])]


def _does(step: Step) -> str:
    if step.method == "goto":
        return f"open {urlsplit(step.text or '').path}"
    verb = "download" if step.download else "upload" if step.files else step.method
    key = f"{step.text} in " if verb == "press" else ""
    return (
        f"{'expect' if step.is_assertion else verb} {key}{step.label}" if verb else "not understood"
    )


def _wrote(step: Step) -> str:
    sent = (f"{each.method} {urlsplit(each.url).path}" for each in step.own_writes or step.writes)
    return ", ".join(dict.fromkeys(sent))
