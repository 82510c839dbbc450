"""Asks a tab's frames about their layout, and joins that to its tree. `page_layout.js` answers."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from leasewright.browser.frames import ask_frames
from leasewright.model.page_outline import (
    FIELDS,
    PRESSED,
    Notices,
    Outline,
    Placed,
    control,
    controls_of,
)
from leasewright.model.values import clip

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page

_MOST_FRAMES = 10
# The script has these limits too, but a page can change what it answers.
_MOST_CONTROLS = 1_000
_MOST_ALERTS = 5
_LONGEST_ANSWER = 5_000_000
_LONGEST_NOTICE = 200
_BOXED = re.compile(r"""( *)(- '?(\w+)(?: "(?:[^"\\]|\\.)*")?(?: \[[^\]]*\])*) \[box=([-\d,]+)\]""")
# An element of another role, or a hidden one, has a control's box only by chance.
_PLACED = FIELDS | PRESSED | {"generic", "option"}
_NO_BOX = "0,0,0,0"


class Layout(NamedTuple):
    controls: list[Placed]
    notices: Notices


class Spot(NamedTuple):
    iframe: str | None
    """The reference of the frame that the element is in."""
    box: str


async def layouts(page: Page, unread: Collection[Frame], timeout: float) -> dict[Frame, Layout]:
    """A frame that does not answer, or answers nonsense, has its controls ranked without one."""

    async def ask(frame: Frame) -> Layout:
        said = json.loads((await frame.evaluate(_script()))[:_LONGEST_ANSWER])
        controls = [
            Placed(
                box=str(each["box"]),
                kind=str(each["kind"]),
                id=str(each["id"]),
                marks=str(each["marks"]),
                around=str(each["around"]),
                steps=int(each["steps"]),
                offset=int(each["offset"]),
                traits=frozenset(map(str, each["traits"])),
            )
            for each in said["controls"][:_MOST_CONTROLS]
        ]
        notices = Notices(
            alerts=tuple(map(str, said["alerts"][:_MOST_ALERTS])),
            dialog=None if said["dialog"] is None else str(said["dialog"]),
            heading=str(said["heading"]),
            refused=bool(said["refused"]),
            brief=bool(said["brief"]),
            explains=bool(said["explains"]),
            address=str(said["address"]),
            hidden=tuple(map(str, said["hidden"][:_MOST_CONTROLS])),
            inner=frame.parent_frame is not None,
        )
        return Layout(controls, notices)

    frames = [frame for frame in page.frames if frame.url and frame not in unread]
    return await ask_frames(frames[:_MOST_FRAMES], ask, timeout)


def without_boxes(tree: str) -> tuple[str, dict[str, Spot]]:
    """Each box becomes an `[at=…]`, since masking could take its numbers for a secret."""
    lines, spots = tree.split("\n"), dict[str, Spot]()
    iframes: list[tuple[int, str]] = []
    for number, line in enumerate(lines):
        if not (found := _BOXED.match(line)):
            continue
        indent, key, role, box = found.groups()
        iframes = [each for each in iframes if each[0] < len(indent)]
        if role in _PLACED and box != _NO_BOX:
            spots[f"b{number}"] = Spot(iframes[-1][1] if iframes else None, box)
        if role == "iframe" and (ref := re.search(r"\[ref=(\w+)\]", key)):
            iframes.append((len(indent), ref[1]))
        lines[number] = f"{indent}{key} [at=b{number}]{line[found.end() :]}"
    return "\n".join(lines), spots


def masked(layout: Layout, mask: Callable[[str], str]) -> Layout:
    """Only what may be shown needs it."""

    def shown(text: str) -> str:
        return clip(mask(" ".join(mask(text).split())), _LONGEST_NOTICE)

    notices = layout.notices._replace(
        alerts=tuple(map(shown, layout.notices.alerts)),
        dialog=layout.notices.dialog and shown(layout.notices.dialog),
        heading=shown(layout.notices.heading),
    )
    # All at once, as there may be a thousand. One that may have been cut short is not shown.
    ids = [each.id if re.fullmatch(r"[\w:.-]{1,80}", each.id) else "" for each in layout.controls]
    clear = set(mask("\n".join(ids)).split("\n")) & set(ids)
    controls = [each if each.id in clear else each._replace(id="") for each in layout.controls]
    return Layout(controls, notices)


def outline(tree: str, spots: Mapping[str, Spot], frames: Mapping[str | None, Layout]) -> Outline:
    """A line of the tree and an element are the same if they have the same box in one frame."""
    by_spot = {
        Spot(iframe, each.box): each
        for iframe, layout in frames.items()
        for each in layout.controls
    }
    placed = {at: by_spot[spot] for at, spot in spots.items() if spot in by_spot}
    controls = [*controls_of(tree, placed)]
    # A field for a file is often hidden, and still takes one.
    shown = {each.placed for each in controls}
    controls += [
        control("input[type=file]", "", each, set())
        for layout in frames.values()
        for each in layout.controls
        if each.kind == "file" and each not in shown
    ]
    return Outline(tuple(controls), tuple(each.notices for each in frames.values()))


@cache
def _script() -> str:
    return Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
