"""Put back the file bytes that Chromium leaves out of an intercepted multipart body.

A page cannot be asked for them while its form is being sent, so each file is copied as it is
chosen, and found again by its name.
"""

import asyncio
import base64
import email.message
import re
from collections import Counter
from typing import Any

from playwright.async_api import Page

from leasewright.browser.frames import ask_frames

MAX_UPLOAD_BYTES = 32 << 20
_COPY_TIMEOUT = 20.0
_BINDING = "__leasewrightChosenFile"
_REPORT_FILES = f"""(() => {{
    if (window.{_BINDING}Watched) return;
    Object.defineProperty(window, "{_BINDING}Watched", {{value: true}});
    const tell = message => window.{_BINDING}(message);
    if (window === top) tell({{newPage: true}});
    const known = new WeakSet();
    const report = files => {{
        for (const file of files ?? []) {{
            if (known.has(file)) continue;
            known.add(file);
            const id = String(Math.random());
            tell({{id, name: file.name}});
            if (file.size > {MAX_UPLOAD_BYTES}) {{ tell({{id, data: null}}); continue; }}
            const reader = new FileReader();
            reader.onloadend = () => tell({{id, data: file.size ? reader.result : ""}});
            reader.readAsDataURL(file);
        }}
    }};
    const chosen = event => report(event.composedPath()[0].files ?? event.dataTransfer?.files);
    for (const type of ["input", "change", "drop"]) addEventListener(type, chosen, true);
    for (const input of document.querySelectorAll("input[type=file]")) report(input.files);
}})()"""


class CannotSend(Exception):
    """The request would not arrive as the page made it."""


class ChosenFiles:
    def __init__(self) -> None:
        self._by_name: dict[bytes, list[asyncio.Future[bytes | None]]] = {}
        self._by_id: dict[str, asyncio.Future[bytes | None]] = {}

    async def watch(self, page: Page) -> None:
        await page.expose_function(_BINDING, self._hear)
        await page.add_init_script(_REPORT_FILES)
        await ask_frames(page.frames, lambda frame: frame.evaluate(_REPORT_FILES), 5)

    async def complete(self, content_type: str, body: bytes) -> bytes:
        header = email.message.Message()
        header["Content-Type"] = content_type
        boundary = header.get_boundary()
        if header.get_content_type() != "multipart/form-data" or not boundary:
            return body
        delimiter = b"\r\n--" + boundary.encode()
        parts = body.split(delimiter)
        used: Counter[bytes] = Counter()
        for index, part in enumerate(parts):
            head, _, content = part.partition(b"\r\n\r\n")
            if not content and (named := re.search(rb'; filename="([^"]+)"', head)):
                used[named[1]] += 1
                parts[index] += await self._content(named[1], used[named[1]])
        return delimiter.join(parts)

    async def _content(self, name: bytes, times_used: int) -> bytes:
        shown = repr(name.decode(errors="replace")[:100])
        # The page's reports and its request travel by different ways.
        for _ in range(20):
            if len(self._by_name.get(name, ())) >= times_used:
                break
            await asyncio.sleep(0.05)
        else:
            raise CannotSend(f"the upload {shown} was not chosen under that name in this tab")
        copies = self._by_name[name]
        _, unread = await asyncio.wait(copies, timeout=_COPY_TIMEOUT)
        contents = {None} if unread else {copy.result() for copy in copies}
        if len(contents) > 1:
            raise CannotSend(f"different files named {shown} were chosen in this tab")
        if (content := contents.pop()) is None:
            raise CannotSend(
                f"the upload {shown} is unreadable or over {MAX_UPLOAD_BYTES >> 20} MiB"
            )
        return content

    def _hear(self, message: dict[str, Any]) -> None:
        if message.get("newPage"):
            self._by_name.clear()
            self._by_id.clear()
        elif "name" in message:
            copy = self._by_id[message["id"]] = asyncio.get_running_loop().create_future()
            self._by_name.setdefault(_as_in_a_form(message["name"]), []).append(copy)
        elif (waiting := self._by_id.pop(message["id"], None)) is not None:
            data = message["data"]
            waiting.set_result(None if data is None else base64.b64decode(data.rpartition(",")[2]))


def _as_in_a_form(name: str) -> bytes:
    escaped = name.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")
    return escaped.encode(errors="replace")
