"""Pictures of a tab in which no secret can be read.

The page is never changed for them: a click may still be pending, and an editor would save a mask
as its text. The browser says where it shows each secret, and those places are painted over.
"""

from __future__ import annotations

import asyncio
import base64
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from leasewright.browser.frames import ANSWER_SECONDS, ask_frames
from leasewright.errors import LeasewrightError
from leasewright.worker.shown_secrets import Secrets, find, lineage, session_of

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Frame, Page

_TRIES = 3
_FRAMES = {"EMBED", "FENCEDFRAME", "FRAME", "IFRAME", "OBJECT"}
# It runs in a world of its own, which the page's scripts cannot see.
_PAINT = """async (png, boxes, side, length) => {
    if (boxes.length && visualViewport.scale !== 1) throw new Error("The page is zoomed.");
    const binary = atob(png), bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    const image = await createImageBitmap(new Blob([bytes]));
    const longest = Math.max(image.width, image.height);
    for (let scale = side ? Math.min(1, side / longest) : 1; ; scale *= 0.8) {
        const size = [image.width, image.height].map(each => Math.round(each * scale) || 1);
        const canvas = new OffscreenCanvas(...size), pen = canvas.getContext("2d");
        pen.imageSmoothingQuality = "high";
        pen.drawImage(image, 0, 0, ...size);
        pen.scale(size[0] / innerWidth, size[0] / innerWidth);
        pen.fillStyle = "#666";
        // Shrinking smears each pixel into its neighbours.
        const smear = scale < 1 ? 2 / scale : 0;
        for (const [left, top, right, bottom] of boxes)
            pen.fillRect(
                left - smear, top - smear, right - left + 2 * smear, bottom - top + 2 * smear);
        // Small print survives coarser JPEG better than it does fewer pixels.
        for (const quality of [null, 0.9, 0.75, 0.55]) {
            const blob = await canvas.convertToBlob(quality ? {type: "image/jpeg", quality} : {});
            if (length && Math.ceil(blob.size / 3) * 4 > length) continue;
            const made = new Uint8Array(await blob.arrayBuffer()), letters = [];
            for (let at = 0; at < made.length; at += 8192)
                letters.push(String.fromCharCode(...made.subarray(at, at + 8192)));
            return [btoa(letters.join("")), blob.type];
        }
    }
}"""
_MARGIN = 3

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


class Room(NamedTuple):
    """The most that a picture may take."""

    side: int
    """In pixels."""
    length: int
    """In characters of base64."""

    def holds(self, png: str) -> bool:
        sides = struct.unpack_from(">II", base64.b64decode(png[:32]), 16)
        return len(png) <= self.length and max(sides) <= self.side


class Picture(NamedTuple):
    base64: str
    mime_type: str
    covered: bool
    """Whether anything on the page was to be painted over."""


async def take(
    page: Page, secrets: Secrets, limit: float, *, drawings: bool, room: Room | None = None
) -> Picture:
    """`limit` is for each step. With `drawings`, canvases are covered: nobody can read them.

    It is a PNG, unless only a JPEG fits the `room`.
    """
    unread: set[Frame] = set()

    async def to_cover(session: CDPSession) -> set[Box]:
        async with asyncio.timeout(limit):
            found = await find(page, secrets, drawings=drawings, skip=unread)
            unread.update(found.unread)
            nodes = found.nodes.pop(page.main_frame)
            boxes = await asyncio.gather(*(_boxes(session, node) for node in nodes))
            # Another process does not know where on the screen it is, so all of it is covered.
            whole = unread | {frame for frame, shown in found.nodes.items() if shown}
            return set[Box]().union(*boxes, await _frame_boxes(session, whole))

    async with session_of(page.main_frame) as session:
        assert session
        before = await to_cover(session)
        for _ in range(_TRIES):
            # Playwright's own restyles every field to hide the caret, and waits for every frame.
            png = (await asyncio.wait_for(session.send("Page.captureScreenshot"), limit))["data"]
            after = await to_cover(session)
            if after != before:
                before = after
                continue
            if after or (room and not room.holds(png)):
                return await asyncio.wait_for(_painted(session, png, after, room), limit)
            return Picture(png, "image/png", covered=False)
    raise LeasewrightError("The page shows a secret that keeps moving, so it cannot be covered.")


async def _frame_boxes(session: CDPSession, frames: set[Frame]) -> list[Box]:
    """If the place of one cannot be learned, the places of all the page's frames."""
    outer = [each for each in frames if len(lineage(each) & frames) == 1]
    placed = await ask_frames(outer, _frame_box, ANSWER_SECONDS)
    if all(frame in placed or frame.is_detached() for frame in outer):
        return [*filter(None, placed.values())]
    # So it is under a trace, for which Playwright first asks every frame for its content.
    snapshot = await session.send("DOMSnapshot.captureSnapshot", {"computedStyles": []})
    top = snapshot["documents"][0]
    names, ids = top["nodes"]["nodeName"], top["nodes"]["backendNodeId"]
    drawn = top["layout"]["nodeIndex"]
    nodes = [ids[at] for at in drawn if snapshot["strings"][names[at]].upper() in _FRAMES]
    return [box for node in nodes for box in await _boxes(session, node)]


async def _frame_box(frame: Frame) -> Box | None:
    if not (box := await (await frame.frame_element()).bounding_box()):
        return None
    return _around([box["x"], box["x"] + box["width"]], [box["y"], box["y"] + box["height"]])


async def _boxes(session: CDPSession, node: int) -> list[Box]:
    quads = (await session.send("DOM.getContentQuads", {"backendNodeId": node}))["quads"]
    return [_around(quad[::2], quad[1::2]) for quad in quads]


def _around(xs: Sequence[float], ys: Sequence[float]) -> Box:
    left, top = (round(min(each)) - _MARGIN for each in (xs, ys))
    right, bottom = (round(max(each)) + _MARGIN for each in (xs, ys))
    return left, top, right, bottom


async def _painted(session: CDPSession, png: str, boxes: set[Box], room: Room | None) -> Picture:
    frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
    world = await session.send("Page.createIsolatedWorld", {"frameId": frame})
    call = {
        "functionDeclaration": _PAINT,
        "executionContextId": world["executionContextId"],
        "arguments": [{"value": each} for each in (png, sorted(boxes), *(room or ()))],
        "awaitPromise": True,
        "returnByValue": True,
    }
    answer = await session.send("Runtime.callFunctionOn", call)
    if "exceptionDetails" in answer:
        if boxes:
            raise LeasewrightError("The page shows a secret, which could not be covered.")
        raise LeasewrightError("The picture is too large, and the browser could not shrink it.")
    image, mime_type = answer["result"]["value"]
    return Picture(image, mime_type, covered=bool(boxes))
