"""Writes the code of steps, and of the file around it."""

import ast

from leasewright.authoring.recording.addresses import Address
from leasewright.authoring.recording.arguments import Arguments
from leasewright.authoring.recording.steps import Step, literal

_NEW_TAB = """\
# As a pop-up, a new tab is closed with the job.
with page.expect_popup() as {tab}_info:
    page.evaluate("window.open('', '', 'noopener')")
{tab} = {tab}_info.value"""
_RESPELLED = r'''
def respelled(text, before="", after=""):
    """The site writes a name in its own way, such as red_fox for Red fox."""
    words = r"[\s_!-/:-@]+".join(re.findall(r"[^\W_]+", text))
    words = re.sub("[À-ž]", r"(\g<0>|[a-z]{1,2})", words)
    return re.compile(f"^{re.escape(before)}{words}{re.escape(after)}$", re.IGNORECASE)

'''
# By group, what a file may need.
IMPORTS = (
    {"re": "", "suppress": "contextlib", "Annotated": "typing", "quote": "urllib.parse"},
    {"expect": "playwright.sync_api", "Field": "pydantic"},
    dict.fromkeys(("App", "Fail", "File", "Flow", "receipts"), "leasewright"),
)


class Coder:
    """Writes the steps of one function."""

    def __init__(
        self, arguments: Arguments, *, locked: bool = False, receipt: str | None = None
    ) -> None:
        self.lines: list[str] = []
        self.tabs = {"page"}
        self._arguments = arguments
        self._locked = locked
        self._receipt = receipt

    def code(self, step: Step) -> str:
        return self._arguments.code(step, self._receipt)

    def target(self, step: Step) -> str:
        return Step(self.code(step)).target

    def prepare(self, step: Step) -> None:
        if step.tab not in self.tabs:
            self.lines += _NEW_TAB.format(tab=step.tab).split("\n")
            self.tabs.add(step.tab)
        if step.dialog:
            # The recorder does not keep the answer, and nothing is sent after Cancel.
            answer = "accept" if step.own_writes else "dismiss"
            self.lines.append(f'{step.tab}.once("dialog", lambda dialog: dialog.{answer}())')

    def add(self, *steps: Step) -> None:
        for step in steps:
            if step.method != "close" or step.tab in self.tabs:
                self.prepare(step)
                self.lines += self._lines(step)

    def acts(self, step: Step) -> list[str]:
        """The step alone, without waiting for what it causes."""
        if not (step.files and step.method == "click"):
            return [self.code(step)]
        opens = within(f"{step.tab}.expect_file_chooser() as chooser", [self.code(step)])
        return [*opens, f"chooser.value.set_files({self._arguments.of(step)})"]

    def _lines(self, step: Step) -> list[str]:
        lines, tab = self.acts(step), step.tab
        if step.download and step.method == "click" and not self._locked:
            return [f"job.download({self.target(step)})"]
        sent = [w for w in step.own_writes if w.status and not (w.navigates or w.common)]
        sent = [write for write in sent if step.files or not write.routine]
        if sent and (step.files or step.is_button) and not (step.popup or step.posts_form):
            # The next step may not wait for the answer, as the person did.
            url = literal(Address(sent[-1].url).glob() + "?**" * sent[-1].has_query)
            lines = within(f"{tab}.expect_response({url})", lines)
        if step.popup:
            opened = within(f"{tab}.expect_popup() as {step.popup}_info", lines)
            lines = [*opened, f"{step.popup} = {step.popup}_info.value"]
            self.tabs.add(step.popup)
        elif step.is_button and step.own_writes and step.visits:
            # The old page may have the next step's button too.
            glob = self._glob(url := step.visits[-1].url)
            if glob != self._glob(step.action.url) and glob.strip("*/"):
                lines.append(f"{tab}.wait_for_url({literal(glob + '?**' * ('?' in url))})")
        if step.download:
            keep = "job.save(download.value.suggested_filename, download.value.path())"
            lines = [*within(f"{tab}.expect_download() as download", lines), keep]
        return lines

    def _glob(self, url: str) -> str:
        return Address(url, self._arguments.texts).glob()


def within(manager: str, lines: list[str]) -> list[str]:
    return [f"with {manager}:", *indent(lines)]


def indent(lines: list[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def stops(gaps: list[str]) -> list[str]:
    """A job that went on without what is missing could pay for the wrong thing."""
    return [f"raise Fail({literal(f'{gap} Then delete this line.')})" for gap in gaps]


def supplied(lines: list[str]) -> list[str]:
    return list(filter(_names(lines).__contains__, ("page", "job", "receipt")))


def whole_file(lines: list[str]) -> str:
    helper = _RESPELLED if "respelled" in _names(lines) else ""
    lines = ["app = App()", "", helper, *lines]
    used, head = _names(lines), []
    for group in IMPORTS:
        modules: dict[str, list[str]] = {}
        for name in filter(used.__contains__, group):
            modules.setdefault(group[name], []).append(name)
        for module, names in modules.items():
            head.append(f"from {module} " * bool(module) + f"import {', '.join(names)}")
        head += [""] * bool(modules)
    return "\n".join([*head, *lines, ""])


def _names(lines: list[str]) -> set[str]:
    tree = ast.parse("\n".join(lines))
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
