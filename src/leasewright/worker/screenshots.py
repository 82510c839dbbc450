"""Pictures of a tab in which no secret can be read.

The page is never changed for them: a click may still be pending, and an editor would save a mask
as its text. The browser says where it shows each secret, and those places are painted over.
"""

from __future__ import annotations

import asyncio
import base64
import bisect
import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from leasewright.errors import LeasewrightError
from leasewright.model.secrets import SHORTEST_SECRET, Span

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Frame, Page

_TRIES = 3
_SHORTEST_BEGINNING = 4
_TEXT_NODE = 3
_UNSHOWN = {"SCRIPT", "STYLE", "NOSCRIPT", "TITLE"}
# The browser draws what is inside these itself, so they are covered as a whole.
_CONTROLS = {"OPTION", "OPTGROUP", "SELECT", "TEXTAREA"}
_DRAWINGS = {"CANVAS", "EMBED"}
_SHOWN_ATTRIBUTES = ("placeholder", "alt", "label")
_SECRET_AUTOCOMPLETE = re.compile(r"(?:password|one-time-code)$")
_NO_LETTER = re.compile(r"[\W_]+")
# It runs in a world of its own, which the page's scripts cannot see.
_PAINT = """async (png, boxes) => {
    if (visualViewport.scale !== 1) throw new Error("The page is zoomed.");
    const bytes = Uint8Array.from(atob(png), letter => letter.charCodeAt(0));
    const image = await createImageBitmap(new Blob([bytes]));
    const canvas = new OffscreenCanvas(image.width, image.height), pen = canvas.getContext("2d");
    pen.drawImage(image, 0, 0);
    pen.scale(image.width / innerWidth, image.width / innerWidth);
    pen.fillStyle = "#666";
    for (const [left, top, right, bottom] of boxes)
        pen.fillRect(left, top, right - left, bottom - top);
    const reader = new FileReader();
    reader.readAsDataURL(await canvas.convertToBlob());
    await new Promise(done => reader.onloadend = done);
    return reader.result.split(",")[1];
}"""
_MARGIN = 3

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


class Secrets(NamedTuple):
    values: Sequence[str]
    """Those of the profile and its jobs."""
    spans: Callable[[str], Sequence[Span]]
    """Where a text has one of them, or a cookie's value."""


class Found(NamedTuple):
    boxes: set[Box]
    parts: set[str]
    """Texts that are only a part or another spelling of a secret, so that no mask finds them."""


class _Text(NamedTuple):
    node: int
    text: str
    typed: bool = False


async def take(page: Page, secrets: Secrets, limit: float, *, drawings: bool) -> bytes:
    """`limit` is for each step. With `drawings`, canvases are covered: nobody can read them."""
    before = await asyncio.wait_for(find(page, secrets, drawings=drawings), limit)
    for _ in range(_TRIES):
        png = await asyncio.wait_for(page.screenshot(), limit)
        after = await asyncio.wait_for(find(page, secrets, drawings=drawings), limit)
        if after.boxes != before.boxes:
            before = after
        elif after.boxes:
            return await asyncio.wait_for(_painted(page, png, after.boxes), limit)
        else:
            return png
    raise LeasewrightError("The page shows a secret that keeps moving, so it cannot be covered.")


async def find(page: Page, secrets: Secrets, *, drawings: bool = False) -> Found:
    """In every frame and shadow tree, closed ones too."""
    found = Found(set(), set())
    for frame in page.frames:
        async with _session(page, frame) as session:
            if session is None:
                continue
            snapshot = await session.send("DOMSnapshot.captureSnapshot", {"computedStyles": []})
            nodes, parts = await asyncio.to_thread(_search, snapshot, secrets, drawings)
            found.parts.update(parts)
            if frame is page.main_frame:
                for boxes in await asyncio.gather(*(_boxes(session, node) for node in nodes)):
                    found.boxes.update(boxes)
            elif nodes and (box := await (await frame.frame_element()).bounding_box()):
                # Its process does not know where on the screen it is, so all of it is covered.
                x, y = box["x"], box["y"]
                found.boxes.add(_around([x, x + box["width"]], [y, y + box["height"]]))
    return found


@contextlib.asynccontextmanager
async def _session(page: Page, frame: Frame) -> AsyncIterator[CDPSession | None]:
    """None for a frame that shares its parent's process, and so is in its parent's snapshot."""
    try:
        session = await page.context.new_cdp_session(page if frame is page.main_frame else frame)
    except Exception as error:
        if "separate CDP session" not in str(error) and not frame.is_detached():
            raise
        yield None
        return
    try:
        yield session
    finally:
        # A frozen page would not answer.
        with contextlib.suppress(Exception):
            async with asyncio.timeout(1):
                await session.detach()


async def _boxes(session: CDPSession, node: int) -> list[Box]:
    quads = (await session.send("DOM.getContentQuads", {"backendNodeId": node}))["quads"]
    return [_around(quad[::2], quad[1::2]) for quad in quads]


def _around(xs: Sequence[float], ys: Sequence[float]) -> Box:
    left, top = (round(min(each)) - _MARGIN for each in (xs, ys))
    right, bottom = (round(max(each)) + _MARGIN for each in (xs, ys))
    return left, top, right, bottom


async def _painted(page: Page, png: bytes, boxes: set[Box]) -> bytes:
    async with _session(page, page.main_frame) as session:
        assert session
        frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        world = await session.send("Page.createIsolatedWorld", {"frameId": frame})
        call = {
            "functionDeclaration": _PAINT,
            "executionContextId": world["executionContextId"],
            "arguments": [{"value": base64.b64encode(png).decode()}, {"value": sorted(boxes)}],
            "awaitPromise": True,
        }
        answer = await session.send("Runtime.callFunctionOn", call)
    if "exceptionDetails" in answer:
        raise LeasewrightError("The page shows a secret, which could not be covered.")
    return base64.b64decode(answer["result"]["value"])


def _search(snapshot: Any, secrets: Secrets, drawings: bool) -> tuple[set[int], set[str]]:
    nodes, parts = set[int](), set[str]()
    for document in snapshot["documents"]:
        texts, always = _read(document, snapshot["strings"], drawings and bool(secrets.values))
        whole = {*_holding([each.text for each in texts], secrets.spans, "\0")}
        partial = {*_in_parts(texts, secrets)} - whole
        nodes.update(always, (texts[index].node for index in whole | partial))
        parts.update(texts[index].text for index in partial)
    return nodes, parts


def _read(document: Any, strings: list[str], drawings: bool) -> tuple[list[_Text], set[int]]:
    """The texts that it shows, in their order, and the nodes to cover whatever they show."""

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
    texts, always = list[_Text](), set[int]()
    for index, name in enumerate(names):
        owner = index
        while parents[owner] >= 0 and names[parents[owner]] in _CONTROLS:
            owner = parents[owner]
        if owner not in drawn or names[parents[index]] in _UNSHOWN:
            continue
        pairs = [*map(string, nodes["attributes"][index])]
        attributes = dict(zip(pairs[::2], pairs[1::2], strict=True))
        if nodes["nodeType"][index] == _TEXT_NODE:
            texts.append(_Text(ids[owner], string(nodes["nodeValue"][index])))
        elif value := values.get(index):
            texts.append(_Text(ids[owner], value, typed=True))
            if _SECRET_AUTOCOMPLETE.search(attributes.get("autocomplete", "")):
                always.add(ids[owner])
        else:
            # What a style sheet puts before or after an element has no text node.
            shown = [drawn.get(index), *map(attributes.get, _SHOWN_ATTRIBUTES)]
            texts += [_Text(ids[owner], text) for text in shown if text]
        if drawings and name in _DRAWINGS:
            always.add(ids[owner])
    return texts, always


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
