"""Where a tab shows a secret. The browser is asked, and the page is not changed."""

from __future__ import annotations

import asyncio
import bisect
import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from leasewright.browser.bounded import in_background
from leasewright.browser.frames import ANSWER_SECONDS, ask_frames
from leasewright.browser.tabs import own_session
from leasewright.model.secrets import SHORTEST_SECRET, Span

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Frame, Page

_FRAME_TIMEOUT = 3.0
_SHORTEST_BEGINNING = 4
_TEXT_NODE = 3
_UNSHOWN = {"SCRIPT", "STYLE", "NOSCRIPT", "TITLE"}
# The browser draws what is inside these itself, so they are covered as a whole.
_CONTROLS = {"OPTION", "OPTGROUP", "SELECT", "TEXTAREA"}
_DRAWINGS = {"CANVAS", "EMBED"}
# These have no value while they show something that does not parse, such as 123-456.
_PARSED = {"number", "date", "datetime-local", "month", "time", "week"}
_SHOWN_ATTRIBUTES = ("placeholder", "alt", "label")
# Other tokens may come before it, as `section-pay` does, or after it, as `webauthn` does.
_SECRET_AUTOCOMPLETE = re.compile(r"(?i)(?:password|one-time-code)(?![\w-])")
_NO_LETTER = re.compile(r"[\W_]+")


class Secrets(NamedTuple):
    values: Sequence[str]
    """Those of the profile and its jobs."""
    spans: Callable[[str], Sequence[Span]]
    """Where a text has one of them, or a cookie's value."""


class Found(NamedTuple):
    nodes: dict[Frame, set[int]]
    """Those that show a secret, by the top frame of the process that has them."""
    parts: set[str]
    """Texts that are only a part or another spelling of a secret, so that no mask finds them."""
    typed: set[str]
    """What the fields for passwords and one-time codes hold."""
    searched: set[Frame]
    unread: set[Frame]
    """Nothing is known of these, so nothing of them may be shown."""


class _Text(NamedTuple):
    node: int
    text: str
    typed: bool = False


async def find(
    page: Page, secrets: Secrets, *, drawings: bool = False, skip: Collection[Frame] = ()
) -> Found:
    """In every frame and shadow tree, closed ones too. The frames to `skip` count as unread."""
    found, frames, top = Found({}, set(), set(), set(), set()), page.frames, page.main_frame

    async def search(frame: Frame) -> None:
        async with session_of(frame) as session:
            if session is None:
                return
            if frame is not top:
                await asyncio.wait_for(session.send("Page.getFrameTree"), ANSWER_SECONDS)
            snapshot = await session.send("DOMSnapshot.captureSnapshot", {"computedStyles": []})
        nodes, parts, typed = await asyncio.to_thread(_search, snapshot, secrets, drawings)
        found.nodes[frame] = nodes
        found.parts.update(parts)
        found.typed.update(typed)

    await search(top)
    inner = [frame for frame in frames if frame is not top and lineage(frame).isdisjoint(skip)]
    answered = {top, *await ask_frames(inner, search, _FRAME_TIMEOUT)}
    for frame in frames:
        (found.searched if lineage(frame) <= answered else found.unread).add(frame)
    return found


def lineage(frame: Frame) -> set[Frame]:
    """The frame, and those that it is inside."""
    return {frame, *(lineage(frame.parent_frame) if frame.parent_frame else ())}


@contextlib.asynccontextmanager
async def session_of(frame: Frame) -> AsyncIterator[CDPSession | None]:
    """None for a frame that shares its parent's process, and so is in its parent's snapshot."""
    try:
        session = await own_session(frame if frame.parent_frame else frame.page)
    except Exception as error:
        if "separate CDP session" not in str(error):
            raise
        yield None
        return
    try:
        yield session
    finally:
        # A frozen page would not answer.
        in_background(session.detach())


def _search(snapshot: Any, secrets: Secrets, drawings: bool) -> tuple[set[int], set[str], set[str]]:
    nodes, parts, typed = set[int](), set[str](), set[str]()
    for document in snapshot["documents"]:
        texts, always, held = _read(
            document, snapshot["strings"], drawings and bool(secrets.values)
        )
        whole = {*_holding([each.text for each in texts], secrets.spans, "\0")}
        partial = {*_in_parts(texts, secrets)} - whole
        nodes.update(always, (texts[index].node for index in whole | partial))
        parts.update(texts[index].text for index in partial)
        typed.update(each for each in held if each.strip())
    return nodes, parts, typed


def _read(
    document: Any, strings: list[str], drawings: bool
) -> tuple[list[_Text], set[int], set[str]]:
    """Its texts in their order, the nodes to cover whatever they show, and the secrets typed."""

    def string(index: int) -> str:
        return strings[index] if index >= 0 else ""

    nodes, layout = document["nodes"], document["layout"]
    names = [string(each).upper() for each in nodes["nodeName"]]
    parents, ids = nodes["parentIndex"], nodes["backendNodeId"]
    drawn: dict[int, str] = {}
    for index, text in zip(layout["nodeIndex"], layout["text"], strict=True):
        drawn[index] = drawn.get(index, "") + string(text)
    values = {
        index: string(value)
        for kind in (nodes["inputValue"], nodes["textValue"])
        for index, value in zip(kind["index"], kind["value"], strict=True)
    }
    texts, always, typed = list[_Text](), set[int](), set[str]()
    for_secrets = set[int]()
    for index, name in enumerate(names):
        pairs = [*map(string, nodes["attributes"][index])]
        attributes = dict(zip(pairs[::2], pairs[1::2], strict=True))
        kind, value = attributes.get("type", "").lower(), values.get(index, "")
        # A custom element may have the attribute, and the field inside it the value.
        if parents[index] in for_secrets or (
            name != "FORM" and _SECRET_AUTOCOMPLETE.search(attributes.get("autocomplete", ""))
        ):
            for_secrets.add(index)
        if index in for_secrets or kind == "password":
            typed.add(value)
        owner = index
        while parents[owner] >= 0 and names[parents[owner]] in _CONTROLS:
            owner = parents[owner]
        if owner not in drawn or names[parents[index]] in _UNSHOWN:
            continue
        if index in for_secrets and (value or kind in _PARSED):
            always.add(ids[owner])
        if nodes["nodeType"][index] == _TEXT_NODE:
            texts.append(_Text(ids[owner], string(nodes["nodeValue"][index])))
        elif value:
            texts.append(_Text(ids[owner], value, typed=True))
        else:
            # What a style sheet puts before or after an element has no text node.
            shown = [drawn.get(index), *map(attributes.get, _SHOWN_ATTRIBUTES)]
            texts += [_Text(ids[owner], text) for text in shown if text]
        if drawings and name in _DRAWINGS:
            always.add(ids[owner])
    return texts, always, typed


def _holding(texts: list[str], spans: Callable[[str], Sequence[Span]], joint: str) -> Iterator[int]:
    """Which of the texts have a share in a span, when they are joined so."""
    ends = [*itertools.accumulate(len(text) + len(joint) for text in texts)]
    for start, end in spans(joint.join(texts)):
        yield from range(bisect.bisect_right(ends, start), bisect.bisect_left(ends, end) + 1)


def _in_parts(texts: list[_Text], secrets: Secrets) -> Iterator[int]:
    """Markup may split a secret, and fields may group it, cut it short or take a digit each."""
    yield from _holding([each.text for each in texts], secrets.spans, "")
    bare = [_NO_LETTER.sub("", each.text).casefold() for each in texts]
    wanted = {_NO_LETTER.sub("", each).casefold() for each in secrets.values} - {""}
    edges = {0, *itertools.accumulate(map(len, bare))}

    def spans(joined: str) -> list[Span]:
        return [
            found.span()
            for secret in wanted
            for found in re.finditer(re.escape(secret), joined)
            if len(secret) >= SHORTEST_SECRET or edges.issuperset(found.span())
        ]

    yield from (index for index in _holding(bare, spans, "") if bare[index])
    for index, text in enumerate(bare):
        begun = texts[index].typed and len(text) >= _SHORTEST_BEGINNING
        if begun and any(secret.startswith(text) for secret in wanted):
            yield index
