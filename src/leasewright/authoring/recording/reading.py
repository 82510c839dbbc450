"""Joins a recording's script and its activity into steps."""

import ast
import bisect
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from leasewright.authoring.recording.activity import SOCKET, Action, Activity, Write
from leasewright.authoring.recording.passwords import Secrets
from leasewright.authoring.recording.recorder import Recording
from leasewright.authoring.recording.script import Statement, read_script
from leasewright.authoring.recording.steps import HISTORY, PROMPT, Step, Steps, literal

_ACTIONS = {"dblclick": "click", "select_option": "select", "set_input_files": "setInputFiles"}
_SELECTOR_WORDS = re.compile(
    r"internal:[\w-]+|\b(name|nth|description|visible)=(-?\d+|true)?|data-testid|(?<=\")[is]\b|\\."
)
_EDITING_KEY = re.compile(
    r"(.*\+)?(Arrow\w+|Home|End|Page\w+|CapsLock|NumLock|Dead|Insert)|ControlOrMeta\+[acxyz]"
)
_SIGN_OUT = re.compile(r"(?i)(/|=|:user)(log[_-]?(out|off)|sign[_-]?out)\b")
_TYPING = ("fill", "missedText")
_AT_ONCE = 1000
_WHOLE_PAGE = re.compile(r'page\d*\.locator\("(html|body)"\)\.click\(\)')


def read_steps(recording: Recording) -> Steps:
    grouped = _group(read_script(recording.script or "", recording.url))
    activity = recording.activity
    unmatched = _match([step for step, _ in grouped], activity.actions)
    secrets = Secrets([statement for _, statement in grouped], recording.typing)
    for step, statement in grouped:
        code = secrets.hide(statement)
        step.code = code if statement.understood else f"# Not understood: {literal(code)}"
        step.secret = (
            statement.understood and "job.profile.secret(" in code and code != statement.text
        )
        if _WHOLE_PAGE.fullmatch(code):
            # A menu has come between the button's going down and its going up.
            pressed = (
                each for each in activity.actions if each.at == step.action.at and each.finder
            )
            step.code = next((_click(step.tab, each) for each in pressed), code)
    steps = _without_own_gotos([step for step, _ in grouped if step.code], activity)
    read = Steps(steps, secrets.used)
    strays = _add_unrecorded(read, unmatched, activity.writes)
    _share_out(sorted([*steps, *strays], key=lambda step: step.action.at), activity)
    if any(not write.routine for stray in strays for write in stray.own_writes):
        read.wrote_elsewhere = True
    if not all(step.call for step in steps):
        read.gaps.append('Write by hand the steps that are marked "Not understood".')
    if activity.is_full:
        read.gaps.append("The recording was too long to follow. Check which step submits.")
    # A job that signed out would end the login for all the others.
    read.steps = [step for step in _tidy(steps) if not _signs_out(step)]
    read.gaps = list(dict.fromkeys(read.gaps))
    for step in read.steps:
        step.action = replace(step.action, text=None, selector=None)
        step.shows = [text for text in step.shows if text not in recording.typing.hidden]
    return read


def _signs_out(step: Step) -> bool:
    return any(map(_SIGN_OUT.search, [step.action.link, *(each.url for each in step.own_writes)]))


def _group(statements: list[Statement]) -> list[tuple[Step, Statement]]:
    """Each call, apart from the statements that the recorder puts around it."""
    grouped, step = [], Step("")
    for statement in statements:
        node = statement.nodes[1] if statement.understood else None
        if isinstance(node, ast.Assign):
            continue
        if node and re.match(r'page\d*\.once\("dialog"', statement.text):
            step.dialog = True
            continue
        while isinstance(node, ast.With):
            name = ast.unparse(node.items[0].optional_vars or node).removesuffix("_info")
            if name.startswith("download"):
                step.download = True
            else:
                step.popup = name
            node = node.body[0]
        if node:
            statement = Statement(ast.get_source_segment(statement.text, node) or "")
        step.code = statement.text if statement.understood else ""
        grouped.append((step, statement))
        step = Step("")
    return grouped


def _match(steps: list[Step], actions: list[Action]) -> list[Action]:
    """Give each step its action, and return those that no step has.

    It goes from the end, because the person may have cleared the script.
    """
    recorded = [each for each in actions if each.selector is not None]
    end, first = len(recorded), None
    for step in reversed(steps):
        name = _ACTIONS.get(step.method, step.method)
        words = set(re.findall(r"\w+", step.target))
        alike = [index for index in range(end) if recorded[index].name == name]
        if alike:
            same = (index for index in reversed(alike) if _words(recorded[index]) <= words)
            end = next(same, alike[-1])
            first = step.action = recorded[end]
    # By identity, since two clicks can be equal.
    owners = {id(step.action): step for step in steps}
    # A gesture has the time of the action that it began.
    taken = {each.at for each in recorded if id(each) in owners or each.name.startswith("assert")}
    for earlier, later in reversed(list(pairwise(recorded))):
        # The recorder makes one step of a double click, and of all the typing in one field.
        owner = owners.get(id(later))
        if owner and id(earlier) not in owners and earlier.selector == later.selector:
            owners[id(earlier)] = owner
            owner.action.at = earlier.at
            taken.add(earlier.at)
    filled = {step.action.element for step in steps if step.method == "fill"}
    left = [
        each
        for each in actions
        if id(each) not in owners
        and (each.files or each.at not in taken)
        and not (each.name in _TYPING and each.element in filled)
    ]
    if first and end:
        return [each for each in left if each.at >= first.at or _is_still_typed(each, first)]
    return left


def _is_still_typed(cleared: Action, first: Action) -> bool:
    """Whether a text that was cleared from the script was in the form at its first step."""
    in_sight = set(first.fields.split(",")) & set(cleared.names)
    return cleared.name == "fill" and cleared.loaded == first.loaded and bool(in_sight)


def _words(action: Action) -> set[str]:
    return set(re.findall(r"\w+", _SELECTOR_WORDS.sub(" ", action.selector or "")))


def _without_own_gotos(steps: list[Step], activity: Activity) -> list[Step]:
    """The recorder also writes a `goto` when a page moves on by itself, if that takes a while.

    It would take every job to the recorded result. This also gives each remaining step a time.
    """
    kept: list[Step] = []
    latest = 0.0
    for index, step in enumerate(steps):
        if not step.action.at:
            before = next((s.action.at for s in steps[index:] if s.action.at), float("inf"))
            visits = [v for v in activity.visits if latest < v.at < before and v.url == step.text]
            visit = next((each for each in visits if each.typed), None)
            if visit and kept and _is_answer(visit.at, activity):
                visit = None
            if step.method == "goto" and kept and visits and not visit:
                kept[-1].download |= step.download
                continue
            # With no time of its own, it is given nothing that happened.
            step.action.at = visit.at if visit else 0
        latest = max(latest, step.action.at)
        kept.append(step)
    return kept


def _is_answer(at: float, activity: Activity) -> bool:
    """Whether the page that came then answers a form. It looks typed if it has no referrer."""
    since = max((each.at for each in activity.visits if each.at < at and each.loads), default=0)
    return any(write.navigates and since < write.at < at for write in activity.writes)


def _add_unrecorded(read: Steps, unmatched: list[Action], writes: list[Write]) -> list[Step]:
    """Add the steps that the recorder leaves out, and return the rest of what caused a write."""
    strays = []
    starts = sorted([*(s.action.at for s in read.steps), *(a.at for a in unmatched), float("inf")])
    sent = sorted(write.at for write in writes)
    for action in unmatched:
        earlier = [index for index, s in enumerate(read.steps) if 0 < s.action.at <= action.at]
        index = earlier[-1] if earlier else 0
        last, following = read.steps[index], read.steps[index + 1 : index + 2]
        until = min(starts[bisect.bisect_right(starts, action.at)], action.at + PROMPT)
        soon = min(until, action.at + _AT_ONCE)
        wrote = bisect.bisect_left(sent, until) > bisect.bisect_left(sent, action.at)
        if action.name == "chooseFiles" and last.method == "click":
            last.action.files, last.action.ended = action.files, action.ended
        elif action.files:
            read.gaps.append(
                "Write the step that gives the site the file that you dropped or pasted."
            )
        elif action.name in HISTORY:
            _add_move(read.steps, index, action)
        elif action.name in _TYPING:
            field = next(iter(action.names), "a field")
            read.gaps.append(f"The recorder missed what you typed into {field}. Add that step.")
        elif wrote and action.text and last.method == "fill":
            # In a field of several lines, the recorder takes Enter for a part of the text.
            pressed = Step(f"{last.target}.press({literal(action.text)})", action=action)
            pressed.download, pressed.popup, pressed.dialog = last.download, last.popup, last.dialog
            last.download, last.popup, last.dialog = False, None, False
            read.steps.insert(index + 1, pressed)
        elif action.finder and any(action.at <= each.action.appeared < soon for each in following):
            # The recorder has no step for what the next one needs.
            read.steps.insert(index + 1, Step(_click(following[0].tab, action), action=action))
        elif wrote:
            strays.append(Step("page.click()", action=action))
    return strays


def _add_move(steps: list[Step], after: int, move: Action) -> None:
    """For Back the recorder writes nothing, or else a `goto`, which would empty the form."""
    last = steps[after]
    if last.is_button and last.action.url == move.url and move.at < last.action.ended + _AT_ONCE:
        # The page's own button went back.
        return
    following = steps[after + 1 : after + 2]
    replaces = any(step.method == "goto" and step.text == move.link for step in following)
    tab = next((s.tab for s in steps if s.action.name and s.action.tab == move.tab), "page")
    steps[after + 1 : after + 1 + replaces] = [Step(f"{tab}.{move.name}()", action=move)]


def _click(tab: str, action: Action) -> str:
    assert action.finder
    method, text = action.finder
    return f"{tab}.{method}({literal(text)}, exact=True).click()"


def _share_out(steps: list[Step], activity: Activity) -> None:
    """What happens after a step, and before the next, is that step's."""
    times = [step.action.at for step in steps]
    senders: dict[tuple[str, str], set[int]] = defaultdict(set)

    def owner(at: float) -> int:
        index = bisect.bisect_right(times, at) - 1
        return index if index >= 0 and times[index] else -1

    for write in sorted(activity.writes, key=lambda write: write.at):
        index = owner(write.at)
        if write.method != SOCKET or write.at < times[index] + _AT_ONCE:
            senders[write.method, write.url].add(index)
            if index >= 0:
                steps[index].writes.append(write)
    for visit in activity.visits:
        if (index := owner(visit.at)) >= 0 and visit.url.startswith("http"):
            step = steps[index]
            if step.popup or step.method == "goto" or visit.tab == step.action.tab:
                step.visits.append(visit)
    before: dict[str, int] = {}
    for sight, following in zip(activity.sights, [*activity.sights[1:], None], strict=False):
        index = owner(sight.at)
        if following is None or owner(following.at) != index:
            if index >= 0:
                once = (text for text, count in sight.counts.items() if count == 1)
                steps[index].shows = [text for text in once if text not in before]
                steps[index].button_went = steps[index].action.button not in ["", *sight.buttons]
            before = sight.counts
    buttons = {index for index, step in enumerate(steps) if step.is_button}
    for write in activity.writes:
        by = set() if write.navigates else senders[write.method, write.url]
        write.common = len(by) > 2
        write.routine = write.common or not by <= buttons


def _tidy(steps: list[Step]) -> list[Step]:
    """One step for each field, without the clicks, keys and corrections that went into it."""
    kept: list[Step] = []
    for step in steps:
        index = len(kept) - 1
        while step.method == "fill" and index >= 0 and _only_edits(kept[index], step):
            if step.has_field_of(earlier := kept[index]):
                step.writes = earlier.writes + step.writes
                step.action.at = earlier.action.at
                if earlier.method == "fill":
                    step.code = step.code_on(earlier.target)
                del kept[index]
            index -= 1
        kept.append(step)
    return kept


def _only_edits(step: Step, fill: Step) -> bool:
    if step.visits or step.popup or step.download or step.dialog or step.files:
        return False
    if step.method == "fill":
        return True
    key = step.text if step.method == "press" else None
    if key in ("Tab", "Shift+Tab"):
        return not step.has_field_of(fill)
    moves_cursor = _EDITING_KEY.fullmatch(key) if key else step.method in ("click", "dblclick")
    return bool(moves_cursor) and step.has_field_of(fill)
