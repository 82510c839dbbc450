"""Writes the phases of a flow from a recording's steps."""

import copy
import math
import re

from leasewright.authoring.recording import receipt as receipts
from leasewright.authoring.recording.addresses import Address, find
from leasewright.authoring.recording.arguments import Arguments, template
from leasewright.authoring.recording.code import Coder, indent, stops, supplied, within
from leasewright.authoring.recording.split import Split
from leasewright.authoring.recording.steps import HISTORY, Step, Steps, literal

_PURPOSES = {
    "configure": "It takes no lock, and may run again.",
    "enter": "The site keeps these steps where other tabs may share them, so the lock is held.",
    "submit": "It runs once. If it is cut off, the job waits for you to say what became of it.",
    "poll": "Is the result there?",
    "collect": "It may run again. What it returns is the job's result.",
}
_USUAL_WAIT = 30
# With fewer digits it may be a word of the site's, such as step2.
_SURE_ID = re.compile(r"(\d\D*){3}")


class FlowCode:
    def __init__(self, read: Steps, split: Split) -> None:
        split = copy.deepcopy(split)
        steps = [*split.configure, *split.enter, *split.submit, *split.collect]
        self._submitting, self._later = split.submit, split.collect
        acting = [step for step in split.submit if not step.is_assertion]
        self._last = acting[-1] if acting else split.submit[0]
        landed = self._last.visits
        self.arguments = Arguments(steps, "self.", landed[-1].url if landed else "")
        self.gaps = list(read.gaps)
        self._options: dict[str, object] = {}
        self._first_page = Address(steps[0].text or "")
        self._tab = self._last.popup or self._last.tab
        self.receipt = receipts.choose(self._last, self._later, self.arguments.texts)
        if self._last.download:
            self.receipt = None
        if read.wrote_elsewhere:
            self.gaps.append("A click that the recorder did not keep sent a write. Add that step.")

        configure, enter = Coder(self.arguments), Coder(self.arguments, locked=True)
        configure.add(*split.configure)
        enter.add(*split.enter)
        self._before_submit = enter.lines or configure.lines
        self._phases = {
            "configure": configure.lines,
            "enter": enter.lines,
            "submit": self._submit(),
        }
        if self._later:
            self._collect()
        elif self.receipt and self.receipt.value:
            self._phases["collect"] = ["return receipt"]
        if step := self._names_the_recorded_job(steps):
            self.gaps.append(
                f"The step {step.method} {step.label or step.text} names what the recording made. "
                "Make it name the job's own."
            )
        configure.lines[:0] = stops(self.gaps)

    def lines(self, task: str, title: str) -> list[str]:
        options = "".join(f", {name}={value}" for name, value in self._options.items())
        parts = [[f"{each.name}: {each.type} = {each.field}" for each in self.arguments.all]]
        for phase, lines in self._phases.items():
            head = f"def {phase}(self, {', '.join(supplied(lines))}):"
            parts.append(lines and [head, *indent([f'"""{_PURPOSES[phase]}"""', *lines])])
        body = [line for part in parts if part for line in ["", *part]][1:]
        return [f"@app.task(name={literal(task)}{options})", f"class {title}(Flow):", *indent(body)]

    def _names_the_recorded_job(self, steps: list[Step]) -> Step | None:
        """The first step whose code still has an id that the site gave in answer to a write."""
        made: set[str] = set()
        seen: set[str] = set()
        for step in steps:
            later = any(step is each for each in self._later)
            code = self.arguments.code(step, self.receipt.value if self.receipt and later else None)
            code = re.sub(r"https?://[^/]*", "", code)
            if any(find(name, code) for name in made):
                return step
            seen.update(re.findall(r"[\w-]+", f"{step.code} {step.action.url}"))
            names = [name for write in step.own_writes for name in write.ids.values()]
            for visit in step.visits if step.own_writes else []:
                names += Address(visit.url).news(Address(step.action.url))
            made |= set(filter(_SURE_ID.search, names)) - seen
        return None

    def _submit(self) -> list[str]:
        coder, last, receipt = Coder(self.arguments, locked=True), self._last, self.receipt
        before = self._submitting[: next(i for i, s in enumerate(self._submitting) if s is last)]
        ended = max(
            [receipt.at if receipt else 0, last.action.at, *(w.answered for w in last.own_writes)]
        )
        took = (ended - (self._submitting[0].action.at or ended)) / 1000
        patience = ""
        if (wait := 10 * math.ceil(0.3 * took)) > _USUAL_WAIT:
            self._options |= {"lock_timeout": 2 * wait, "timeout": max(2 * wait, 300)}
            coder.lines.append(f"page.set_default_timeout({wait * 1000})")
            patience = f", timeout={wait}"
        if last.popup and receipt and receipt.helper == "from_redirect" and receipt.is_address:
            coder.add(*self._submitting)
            wait_for = f"{last.popup}.wait_for_url({receipt.given})"
            return [*coder.lines, wait_for, f"return {last.popup}.url"]
        if receipt is None or last.popup:
            self.receipt = None
            coder.add(*self._submitting)
            if last.download:
                return [*coder.lines, "return download.value.suggested_filename"]
            if last is self._submitting[-1]:
                self.gaps.append(
                    "Nothing showed that the site took the submission. Make submit wait for a sign."
                )
            return [*coder.lines, "return job.workspace"]
        coder.add(*before)
        coder.prepare(last)
        code = coder.code(last)
        action = "button"
        if code.endswith(".click()") and not last.files:
            coder.lines.append(f"button = {coder.target(last)}")
        else:
            action = "send"
            coder.lines += ["", "def send():", *indent(coder.acts(last)), ""]
        given = f"{action}, {receipt.given}"
        if receipt.helper == "from_element":
            given = f"{receipt.given}, action={action}"
        call = f"receipts.{receipt.helper}({last.tab}, {given}{patience})"
        if not self.checks_form:
            return [*coder.lines, f"return {call}"]
        button = f'{last.tab}.get_by_role("button", name={literal(last.action.button)}, exact=True)'
        return [
            *coder.lines,
            f"answer = {call}",
            "# A form that the site refuses comes back with the same status.",
            f"{last.tab}.wait_for_load_state()",
            f"expect({button}).to_have_count(0)",
            "return answer",
        ]

    @property
    def checks_form(self) -> bool:
        """Whether `submit` also makes sure that the form has gone."""
        answered = any(w.navigates and not w.redirected for w in self._last.own_writes)
        return answered and self._last.button_went

    def _collect(self) -> None:
        value = self.receipt and self.receipt.value
        for step in self._later:
            if step.method in HISTORY:
                # A new tab has no history.
                step.code = f"{step.tab}.goto({literal(step.action.link)})"
        start, steps = self._way_back()
        if not start:
            self._options["keep_page"] = True
        used = {step.tab for step in steps} - {step.popup for step in steps}
        if used - {self._tab} or (self._tab != "page" and not start):
            self.gaps.append("Write how collect reaches the tabs that were open before submit.")
        start += [f"{self._tab} = page"] * (self._tab != "page")

        def coder() -> Coder:
            new = Coder(self.arguments, receipt=value)
            new.lines += start
            new.tabs |= used
            return new

        downloads = [index for index, step in enumerate(steps) if step.download]
        gotos = [
            step for step in steps if step.method == "goto" and coder().code(step) == step.code
        ]
        elsewhere = any(Address(step.text or "").news(self._first_page) for step in gotos)
        if elsewhere or not all(self._is_its_own(steps[: at + 1], coder()) for at in downloads):
            self.gaps.append(
                "The result could be another job's. Make poll and collect find this job's own."
            )
        collect = coder()
        collect.add(*steps)
        if downloads:
            self._poll(steps[: downloads[0] + 1], coder())
        self._phases["collect"] = [*collect.lines, "return receipt"]

    def _way_back(self) -> tuple[list[str], list[Step]]:
        """How a new tab gets to the result, and the steps from there. It may have no way."""
        steps = self._later
        if not (self.receipt and (value := self.receipt.value)):
            return [], steps
        before = Address(self._last.action.url)
        for index, step in enumerate(steps):
            # The address must need nothing but the receipt. A key in it is the recorded job's.
            names = Address(url := step.action.url).news(before)
            needs_more = any(name not in value and not find(value, name) for name in names)
            if step.tab == self._tab and find(value, url) and not needs_more:
                code = template(url, self.arguments.known(step, value), address=True)
                return [f"page.goto({code})"], steps[index:]
            if step.download or step.own_writes:
                break
        return (["page.goto(receipt)"] if self.receipt.is_address else []), steps

    def _is_its_own(self, steps: list[Step], coder: Coder) -> bool:
        """Whether the last step can download only this job's result, once we have seen to that.

        A page may show other jobs' results too, and those come sooner.
        """
        *before, download = steps
        value, link = self.receipt and self.receipt.value, download.action.link
        if value and find(value, download.action.url):
            return True
        if value and find(value, link) and not re.search(r"['\\\n]", link):
            selector = literal(_links_like(link, value))
            download.code = f"{download.tab}.locator({selector}).first.click()"
        if any(coder.code(step) != step.code for step in steps):
            return True
        if any(re.search(r"\.(first|last|nth\(\d+\))(\.|$)", step.target) for step in steps):
            return False
        if "keep_page" not in self._options:
            visits = [visit for step in before for visit in step.visits]
            return all(Address(visit.url).news(self._first_page) for visit in visits)
        redirected = any(write.redirected for write in self._last.own_writes)
        moved = any(step.visits for step in before)
        if redirected or moved or download.action.appeared < self._last.action.at:
            return False
        if download.tab == "page":
            absent = f"expect({download.target}).to_have_count(0)"
            self._before_submit += ["# An earlier result would be taken for this job's.", absent]
        return True

    def _poll(self, steps: list[Step], coder: Coder) -> None:
        """It waits for what the person waited for longest."""
        reopens = "keep_page" not in self._options
        times = [self._last.action.at, *(step.action.at for step in steps)]
        harmless = next(
            (i for i, step in enumerate(steps) if step.writes or step.popup), len(steps)
        )
        reachable = range(min(harmless + 1, len(steps)) if reopens else 1)
        found = [
            index
            for index in reachable
            if steps[index].target != steps[index].tab and steps[index].call
        ]
        if not found:
            return
        awaited = max(found, key=lambda index: times[index + 1] - times[index])
        coder.add(*steps[:awaited])
        lines = [*coder.lines, f"ready = {coder.target(steps[awaited])}"]
        if reopens:
            lines += within("suppress(AssertionError)", ["expect(ready).to_be_visible()"])
        self._phases["poll"] = [*lines, "return ready.is_visible() and ready.is_enabled()"]


def _links_like(link: str, name: str) -> str:
    """A selector without the parts of the query that do not name the result, which may sign it."""
    path, mark, query = link.partition("?")
    if mark and find(name, path):
        return f"a[href^='{path}?']"
    if pair := next((each for each in query.split("&") if find(name, each)), None):
        return f"a[href^='{path}?']:is([href*='{pair}&'], [href$='{pair}'])"
    return f"a[href='{link}']"
