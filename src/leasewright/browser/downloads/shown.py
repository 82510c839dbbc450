"""Gets a file from the page itself, where a new tab could not fetch it."""

import base64
import contextlib
import mimetypes
from collections.abc import Iterator
from email.message import Message
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from playwright.async_api import ElementHandle, Frame, Locator

from leasewright.browser.bounded import in_background
from leasewright.browser.downloads.arrivals import DownloadFailed
from leasewright.browser.downloads.responses import PAGE_TYPES, Answer
from leasewright.browser.frames import ask_frames
from leasewright.browser.tabs import own_session

_ASK_WITHIN = 5.0
# A blob that the page has revoked may still be shown. A stream's address cannot be fetched either.
CAN_READ_BLOB = (
    "url => fetch(url).then(answer => answer.body?.cancel()).then(() => true, () => false)"
)
SAVE = """([href, download]) =>
    Object.assign(document.createElement("a"), {href, download}).click()"""
# `webkitURL` is `URL`, a name that pages also give to variables of their own.
_FETCH = """async url => {
    const answer = await fetch(url);
    if (answer.status !== 200) return null;
    return {
        url: webkitURL.createObjectURL(await answer.blob()),
        type: answer.headers.get("content-type") ?? "",
        disposition: answer.headers.get("content-disposition") ?? "",
        redirected: answer.redirected,
    };
}"""
_DRAWING = """async canvas => {
    const gl = canvas.getContext("2d") ? null
        : canvas.getContext("webgl2") ?? canvas.getContext("webgl");
    if (gl && !gl.getContextAttributes().preserveDrawingBuffer) return null;
    const blob = await new Promise(done => canvas.toBlob(done)).catch(() => null);
    return blob && webkitURL.createObjectURL(blob);
}"""


async def drawing_of(canvas: Locator) -> str:
    """The address of a blob with its PNG."""
    if url := await canvas.evaluate(_DRAWING):
        return str(url)
    raise DownloadFailed("the canvas does not give its picture. Give job.save a screenshot of it")


async def moved_on_to(element: ElementHandle) -> str | None:
    """The file that a frame shows. A link may have sent it there since its `src` was loaded."""
    if (frame := await element.content_frame()) and frame.url.startswith(("http", "blob:")):
        kinds = await ask_frames([frame], lambda f: f.evaluate("document.contentType"), _ASK_WITHIN)
        if frame in kinds and kinds[frame] not in PAGE_TYPES:
            return frame.url
    return None


async def fetch_as_page(frame: Frame, url: str) -> tuple[str, str, Answer] | None:
    """A blob of it and its name, fetched through the page's service worker and its own `fetch`."""
    with contextlib.suppress(Exception):
        if got := await frame.evaluate(_FETCH, url):
            kind, disposition = got["type"].partition(";")[0].strip().lower(), got["disposition"]
            attached = disposition.lower().startswith("attachment")
            answer = Answer(kind, None, attached, got["redirected"], url)
            return got["url"], name_for(url, kind, disposition), answer
    return None


async def loaded_picture(frame: Frame, url: str) -> tuple[bytes, str] | None:
    """What the tab holds of it, and its name. Its address may have been good only once."""
    owner: Frame | None = frame
    while owner:
        # Only the top frame of each process has a session.
        with contextlib.suppress(Exception):
            session = await own_session(owner)
            try:
                await session.send("Page.enable")
                tree = (await session.send("Page.getResourceTree"))["frameTree"]
                for frame_id, kind in _holders(tree, url):
                    asked = {"frameId": frame_id, "url": url}
                    got = await session.send("Page.getResourceContent", asked)
                    text = got["content"]
                    data = base64.b64decode(text) if got["base64Encoded"] else text.encode()
                    return (data, name_for(url, kind)) if data else None
                return None
            finally:
                in_background(session.detach())
        owner = owner.parent_frame
    return None


def name_for(url: str, kind: str, disposition: str = "") -> str:
    (headers := Message())["Content-Disposition"] = disposition
    if name := headers.get_filename():
        return name
    last = PurePosixPath(unquote(urlsplit(url).path)).name if url.startswith("http") else ""
    return last if "." in last else (last or "download") + (mimetypes.guess_extension(kind) or "")


def _holders(tree: dict[str, Any], url: str) -> Iterator[tuple[str, str]]:
    for resource in tree["resources"]:
        if resource["url"] == url:
            yield tree["frame"]["id"], resource["mimeType"]
    for child in tree.get("childFrames", ()):
        yield from _holders(child, url)
