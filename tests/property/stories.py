"""Makes up a story from a seed, plays it, and shortens one that ends in a breach.

A story is a list of steps. Each is the name of a method of `User`, and its arguments.
"""

import ast
import contextlib
import random
import tempfile
import textwrap
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.property import ways
from tests.property.judge import Breach
from tests.property.sheets import KEY_HEADERS
from tests.property.shop import TROUBLES
from tests.property.user import User

STEPS = 24

_ROW = range(12)
_SHEET = ["original", "original", "export"]
_FORMAT = ["csv", "xlsx", "jsonl"]
_CELL = ["prompt", "size", "no size", "photo"]
_SELDOM = [True, None, None, None, None, None]
_PART = [*_ROW, *[None] * 36]
_CHANGE = {"row": _ROW, "cell": _CELL, "late": _SELDOM}
_HABITS = {
    "rows": [2, 3, 4, 5],
    "key": [None, *KEY_HEADERS],
    "pictures": [True, None],
    "style": ["ink", None],
    "profiles": [True, None, None],
}
# How often each step is taken, and what its arguments are drawn from. None leaves one out.
_CHOICES = {
    "send": (
        12,
        {
            "way": [*ways.OF_FILES, *ways.OF_FILES, *ways.OF_ROWS],
            "sheet": _SHEET,
            "format": _FORMAT,
            "options": ["all", "unchecked", "route", "none", "none"],
            "part": _PART,
            "pictures": ["new", None],
            "skip_sent": _SELDOM,
            "trial": [1, *[None] * 11],
            "spoiled": [True, *[None] * 15],
        },
    ),
    "send_elsewhere": (
        1,
        {
            "batch": ["april", "april", ""],
            "way": ["python", "command", "upload"],
            "format": _FORMAT,
            "part": _PART,
        },
    ),
    "send_twice_at_once": (1, {"batch": ["march", "april"], "format": ["csv", "xlsx"]}),
    "add": (4, {"sheet": _SHEET, "place": _ROW, "twin": _PART}),
    "sort": (2, {"sheet": _SHEET, "order": _ROW}),
    "correct": (5, {"sheet": _SHEET, **_CHANGE, "cell": [*_CELL, "photo file", "profile"]}),
    "catch_up": (2, {}),
    "export": (4, {"format": [*_FORMAT, "xlsx", "tsv"]}),
    "edit": (2, _CHANGE),
    "mend": (2, _CHANGE),
    "pay_again": (1, {"row": _ROW, "cell": _CELL}),
    "make_again": (1, {"row": _ROW}),
    "retry": (2, {"row": [*_ROW, *[None] * 12]}),
    "cancel": (1, {"row": [*_ROW, *[None] * 6]}),
    "resume": (1, {}),
    "run": (4, {"payments": [1, 2, None, None]}),
    "prune": (1, {}),
    "back_up": (2, {}),
    "restore": (1, {"backup": _ROW}),
}
# What a user is likely to do next, to the same sheet.
_LEADS_TO = {
    "add": ["send"],
    "sort": ["send"],
    "correct": ["send"],
    "catch_up": ["send"],
    "export": ["correct", "correct", "correct", "sort", "add", "send"],
    "edit": ["send", "catch_up", "export", "run"],
    "mend": ["send", "catch_up", "export", "retry"],
    "pay_again": ["send", "export", "retry", "run"],
    "make_again": ["send", "export", "correct", "edit", "run", "prune"],
    "run": [
        "mend",
        "pay_again",
        "make_again",
        "make_again",
        "retry",
        "export",
        "correct",
        "restore",
        "prune",
    ],
    "prune": ["send"],
    "back_up": ["run", "correct", "edit", "mend", "retry"],
    "restore": ["send", "run", "retry", "mend"],
}
KINDS = tuple(_CHOICES)


class Outcome(NamedTuple):
    breaches: list
    trace: list
    counts: Counter

    @property
    def kinds(self):
        return [breach.kind for breach in self.breaches]


def story_of(seed, steps=STEPS, only=KINDS, way=None):
    chance = random.Random(seed)

    def drawn(choices):
        given = {name: chance.choice(among) for name, among in choices.items()}
        return {name: value for name, value in given.items() if value is not None}

    def step(name, **fixed):
        given = drawn(_CHOICES[name][1]) | fixed
        if name == "send" and way:
            given["way"] = way
        if name == "run":
            troubles = chance.choices([*TROUBLES, "before", "after"], k=chance.randrange(5))
            given["troubles"] = [(chance.choice(_ROW), trouble) for trouble in troubles]
        return name, given

    # Each story has its own mix, so that steps which are rare in most are common in some.
    weights = [_CHOICES[name][0] * chance.choice([0.3, 1, 1, 3]) for name in only]
    story = [("begin", drawn(_HABITS)), step("send")]
    while len(story) < steps:
        name, given = story[-1]
        likely = [each for each in _LEADS_TO.get(name, ()) if each in only]
        if not likely or chance.random() < 0.3:
            story.append(step(chance.choices(only, weights)[0]))
            continue
        following, sheet = chance.choice(likely), given.get("sheet", "original")
        same = {"sheet": "export" if name == "export" else sheet}
        story.append(step(following, **same if "sheet" in _CHOICES[following][1] else {}))
    if "export" in only:
        story += [("finish", {}), step("export"), step("export", batch="april")]
    return story


def play(story, postgres=None):
    """Take the steps up to the first breach, and then let the ledger show what came of it."""
    trace, breaches = [], []

    def say(text):
        trace.append(textwrap.indent(text.strip(), "    "))

    def take(name, given):
        trace.append(spell((name, given)))
        try:
            getattr(user, name)(**given)
        except Breach as breach:
            breaches.extend([] if str(breach) in map(str, breaches) else [breach])
        except Exception as error:
            breaches.append(Breach("error", f"{type(error).__name__}: {error}"))
            say(traceback.format_exc())
        return not breaches

    with tempfile.TemporaryDirectory() as folder:
        user = User(Path(folder), postgres, say)
        with contextlib.closing(user):
            all(take(*step) for step in story)
            take("finish", {})
    return Outcome(breaches, trace, user.counts)


def shorten(story, kind, postgres=None):
    """Take out steps, and then their arguments, for as long as that kind of breach remains."""

    def fails(shorter):
        return kind in play(shorter, postgres).kinds

    before = None
    while story != before:
        before = story
        for size in (8, 4, 2, 1):
            for at in reversed(range(1, len(story), size)):
                if fails(shorter := story[:at] + story[at + size :]):
                    story = shorter
        for at, (name, _) in enumerate(story):
            for left_out in [*story[at][1]]:
                rest = {key: value for key, value in story[at][1].items() if key != left_out}
                if fails(shorter := [*story[:at], (name, rest), *story[at + 1 :]]):
                    story = shorter
    return story


def spell(step):
    name, given = step
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in given.items())})"


def read(text):
    """Read steps as `spell` writes them. What else a report has is indented, and is left out."""
    lines = [line for line in text.splitlines() if line[:1].islower()]
    calls = [statement.value for statement in ast.parse("\n".join(lines)).body]
    return [(c.func.id, {k.arg: ast.literal_eval(k.value) for k in c.keywords}) for c in calls]


def report(outcome):
    breaches = (f"BREACH {each}".strip().replace("\n", "\n    ") for each in outcome.breaches)
    return "\n".join([*outcome.trace, *breaches])
