"""Makes a task file of a recording."""

import ast
import json
import keyword
import re
from typing import NamedTuple

from leasewright.authoring.recording.passwords import Secrets
from leasewright.authoring.recording.recorder import Recording
from leasewright.authoring.recording.steps import Step, read_steps
from leasewright.errors import InvalidInput
from leasewright.model.values import check_name

_FILE = """\
{imports}from playwright.sync_api import expect

from leasewright import App

app = App()


@app.task
def {name}({parameters}):
{body}
"""
_NEW_TAB = """\
# As a pop-up, a new tab is closed with the job.
with page.expect_popup() as {tab}_info:
    page.evaluate("window.open('', '', 'noopener')")
{tab} = {tab}_info.value"""
# No steps on the site: an empty tab, Chromium's own pages, and the tab that saves the login.
_IDLE = re.compile(
    r"page\d* = context\.new_page\(\)"
    r'|page\d*\.goto\("(about:blank|chrome.*|.*/\.leasewright-offline)"\)'
)
_CLOSE = re.compile(r"page\d*\.close\(\)")
_ADVICE = {
    "dismiss": "The recorder dismisses every dialog. Where you pressed OK, change dismiss() to "
    "accept().",
    "set_input_files": "The recorder keeps only the name of an uploaded file. Give "
    "set_input_files its path, or a File argument.",
}


class TaskFile(NamedTuple):
    text: str
    secrets: list[str]
    """The names of those that it reads."""
    advice: list[str]
    """What its author has to check by hand."""


def check_task_name(name: str) -> None:
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("app", "expect", "re"):
        raise InvalidInput(
            f"{name!r} cannot be the name of the task's function. Use one like send_invoice."
        )
    check_name("task", name)


def write_task(name: str, recording: Recording) -> TaskFile:
    steps = _on_the_jobs_page(_on_the_site(read_steps(recording.script or "")), recording.url)
    secrets = Secrets(steps, recording.typing)
    code: list[str] = []
    tabs = {"page"}
    for step in steps:
        for tab in step.tabs(ast.Load):
            if tab not in tabs:
                code.append(_NEW_TAB.format(tab=tab))
                tabs.add(tab)
        tabs.update(step.tabs())
        text = secrets.hide(step)
        if not step.understood:
            code.append(f"# Not understood: {json.dumps(text)}")
        # Corrections to a password would each fill the same secret again.
        elif text and not (text != step.text and code[-1:] == [text]):
            code.append(text)

    nodes = [node for step in steps for node in step.nodes]
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    advice = [words for attribute, words in _ADVICE.items() if attribute in attributes]
    if not all(step.understood for step in steps):
        advice.append('Some steps are only comments, marked "Not understood". Write them by hand.')
    text = _FILE.format(
        imports="import re\n\n" * ("compile" in attributes),
        name=name,
        parameters="page, job" if secrets.used else "page",
        # Not `textwrap.indent`, which also breaks lines at characters that a site's text may have.
        body="\n".join(f"    {line}" for line in "\n".join(code).split("\n")),
    )
    return TaskFile(text, secrets.used, advice)


def _on_the_site(steps: list[Step]) -> list[Step]:
    """Without the tabs that were never used, and the closing of the windows at the end."""
    steps = [step for step in steps if not (step.understood and _IDLE.fullmatch(step.text))]
    while steps and _CLOSE.fullmatch(steps[-1].text):
        steps.pop()
    used = {tab for step in steps if not _CLOSE.fullmatch(step.text) for tab in step.tabs()}
    return [step for step in steps if used.issuperset(step.tabs())]


def _on_the_jobs_page(steps: list[Step], url: str) -> list[Step]:
    """The first tab is called `page`, is loaded first, and stays open."""
    first = next((tab for step in steps for tab in step.tabs(ast.Load)), "page")
    swap = {first: "page", "page": first}
    steps = [
        Step(step.edited(lambda node: swap.get(getattr(node, "id", ""))))
        for step in steps
        if step.text != f"{first}.close()"
    ]
    if not (steps and steps[0].text.startswith("page.goto(")):
        steps.insert(0, Step(f"page.goto({json.dumps(url, ensure_ascii=False)})"))
    return steps
