"""A browser as its viewer sees it: a tab and its pop-ups, their picture, and their dialogs."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import re
from collections import deque
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from leasewright.browser.bounded import in_background
from leasewright.model.values import clip
from leasewright.web.remote import controls, popups
from leasewright.web.remote.messages import (
    Answer,
    Choice,
    Go,
    Input,
    Mouse,
    Size,
    Step,
    Tab,
    web_address,
)
from leasewright.web.remote.screencast import Screencast

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Download, Frame, Page, Request, Response

    from leasewright.browser.chromium.launch import Browser

_INPUT_TIMEOUT = 30.0
_MOST_QUEUED = 2_000
# What a web page can reach by itself. Anything else is the browser's own, or the server's.
_OF_THE_WEB = re.compile(r"(https?|blob|data|chrome-error):|about:(blank|srcdoc)|$")


def _is_for_a_page(request: Request) -> bool:
    # A pop-up's first request has no frame yet.
    with contextlib.suppress(Exception):
        return request.is_navigation_request() and request.frame.parent_frame is None
    return False


class View:
    def __init__(self, browser: Browser, size: Size, on_change: Callable[[], None]) -> None:
        self.frame: bytes | None = None
        """The latest picture, as a JPEG."""
        self.notice = ""
        self._browser = browser
        self._size = size
        self._changed = on_change
        self._tabs: dict[int, Page] = {}
        self._numbers = itertools.count(1)
        self._page: Page | None = None
        self._cast: Screencast | None = None
        self._switching = asyncio.Lock()
        self._dialogs: deque[Dialog] = deque()
        self._popup: popups.Popup | None = None
        self._inputs: deque[Input] = deque()
        self._has_input = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def open(self) -> Page:
        page = await self._browser.new_page()
        self._adopt(page)
        await self._show(page)
        self._spawn(self._play_inputs())
        return page

    async def close(self) -> None:
        """Stop watching. The tabs stay for whoever closes the browser, who saves their storage."""
        self._closed = True
        for task in self._tasks:
            task.cancel()
        if self._cast:
            self._cast.stop()
        await self.dismiss_dialogs()

    async def dismiss_dialogs(self) -> None:
        """A tab with a dialog open answers nothing, and so could not give its local storage."""
        while self._dialogs:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._dialogs.popleft().dismiss(), _INPUT_TIMEOUT)

    def describe(self) -> dict[str, Any]:
        dialog = self._dialogs[0] if self._dialogs else None
        return {
            "notice": self.notice,
            "tabs": [
                {"id": number, "url": clip(page.url), "shown": page is self._page}
                for number, page in self._tabs.items()
            ],
            "dialog": dialog
            and {
                "id": id(dialog),
                "kind": dialog.type,
                "message": clip(dialog.message),
                "text": clip(dialog.default_value),
            },
            "popup": self._popup and self._popup.offer,
        }

    def take(self, message: Input | Go | Step | Tab | Answer) -> None:
        """Never waits: a click that opens a dialog does not finish until that is answered."""
        if isinstance(message, Go):
            self.go(message.url)
        elif isinstance(message, Step):
            self._spawn(self._navigate(message))
        elif isinstance(message, Tab):
            if page := self._tabs.get(message.tab):
                self._spawn(self._show(page) if message.type == "show_tab" else page.close())
        elif isinstance(message, Answer):
            if self._dialogs:
                dialog = self._dialogs.popleft()
                self._spawn(dialog.accept(message.text) if message.accept else dialog.dismiss())
                self._changed()
        elif self._inputs and message.type == self._inputs[-1].type == "move":
            self._inputs[-1] = message
        elif len(self._inputs) < _MOST_QUEUED:
            self._inputs.append(message)
            self._has_input.set()
        else:
            self.say("The page is not keeping up, so some input was dropped.")

    def go(self, address: str) -> None:
        self._spawn(self._navigate(web_address(address)))

    def say(self, notice: str) -> None:
        self.notice = notice
        self._changed()

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        # Errors are dropped: a tab can close under any call, and one may quote what was typed.
        task = in_background(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _adopt(self, page: Page) -> None:
        number = next(self._numbers)
        self._tabs[number] = page
        page.on("popup", self._on_popup)
        page.on("close", lambda _: self._on_close(number))
        page.on("crash", lambda _: self._on_crash(page))
        page.on("dialog", self._on_dialog)
        page.on("framenavigated", self._on_navigation)
        page.on("request", self._on_request)
        page.on("requestfailed", self._on_failure)
        page.on("response", self._on_response)
        page.on("download", self._on_download)
        page.on("filechooser", lambda _: self.say("Files cannot be uploaded from this view."))

    def _on_popup(self, page: Page) -> None:
        self._adopt(page)
        self._spawn(self._show(page))

    def _on_close(self, number: int) -> None:
        page = self._tabs.pop(number)
        self._dialogs = deque(dialog for dialog in self._dialogs if dialog.page is not page)
        if page is self._page and not self._closed:
            self._spawn(self._show_another())
        self._changed()

    def _on_crash(self, page: Page) -> None:
        self.say("The tab crashed, and was closed.")
        self._spawn(page.close())

    def _on_dialog(self, dialog: Dialog) -> None:
        if self._closed:
            self._spawn(dialog.dismiss())
        else:
            self._dialogs.append(dialog)
            self._changed()

    def _on_download(self, download: Download) -> None:
        self.say("Files cannot be downloaded in this view.")
        self._spawn(download.cancel())

    def _on_request(self, request: Request) -> None:
        # Whatever was said, it was about the page that is being left.
        if _is_for_a_page(request):
            self.say("")

    def _on_failure(self, request: Request) -> None:
        code = re.search(r"ERR_(?!ABORTED)\w+", request.failure or "")
        if code and _is_for_a_page(request):
            part = "profile's proxy" if re.search("PROXY|TUNNEL|SOCKS", code[0]) else "site"
            self.say(f"The page did not load: the {part} cannot be reached ({code[0]}).")

    def _on_response(self, response: Response) -> None:
        if response.status >= 500 and _is_for_a_page(response.request):
            self.say(f"The site or the proxy answered with an error (HTTP {response.status}).")

    def _on_navigation(self, frame: Frame) -> None:
        if frame.parent_frame is None:
            self._offer(None)
            if not _OF_THE_WEB.match(frame.url):
                self._spawn(frame.goto("about:blank"))
            self._changed()

    async def _show_another(self) -> None:
        if not self._tabs:
            self._adopt(await self._browser.new_page())
        await self._show(self._tabs[max(self._tabs)])

    async def _show(self, page: Page) -> None:
        async with self._switching:
            if self._cast:
                self._cast.stop()
            self._page, self._cast = page, None
            self._offer(None)
            async with asyncio.timeout(2 * _INPUT_TIMEOUT):
                session = await page.context.new_cdp_session(page)
                self._cast = Screencast(session, lambda jpeg: self._on_picture(page, jpeg))
                await page.bring_to_front()
                await self._fit(page)
                await self._cast.start()

    async def _fit(self, page: Page) -> None:
        await page.set_viewport_size({"width": self._size.width, "height": self._size.height})

    def _on_picture(self, page: Page, jpeg: bytes) -> None:
        if _OF_THE_WEB.match(page.url):
            self.frame = jpeg
            self._changed()

    async def _navigate(self, where: str | Step) -> None:
        if (page := self._page) is None:
            return
        self.say("")
        try:
            if isinstance(where, str):
                await page.goto(where, wait_until="commit")
            else:
                steps = {"back": page.go_back, "forward": page.go_forward, "reload": page.reload}
                await steps[where.type](wait_until="commit")
        except Exception as error:
            if "Timeout" in str(error):
                self.say("The page did not load: there was no answer in time.")

    async def _play_inputs(self) -> None:
        while True:
            await self._has_input.wait()
            self._has_input.clear()
            while self._inputs and self._page:
                with contextlib.suppress(Exception):
                    async with asyncio.timeout(_INPUT_TIMEOUT):
                        await self._play(self._page, self._inputs.popleft())

    async def _play(self, page: Page, action: Input) -> None:
        if isinstance(action, Size):
            self._size = action
            await self._fit(page)
        elif isinstance(action, Choice):
            await self._choose(action)
        else:
            await controls.play(page, action)
            if popups.may_open_one(action):
                self._spawn(self._look_for_popup(page, isinstance(action, Mouse)))

    async def _look_for_popup(self, page: Page, clicked: bool) -> None:
        async with asyncio.timeout(_INPUT_TIMEOUT):
            found = await popups.take_over(page, clicked=clicked)
        if found and page is self._page:
            self._offer(found)

    def _offer(self, popup: popups.Popup | None) -> None:
        if self._popup:
            self._popup.discard()
        self._popup = popup
        self._changed()

    async def _choose(self, choice: Choice) -> None:
        popup, self._popup = self._popup, None
        self._changed()
        if popup is None:
            return
        try:
            if (choice.index, choice.value) != (None, None) and not await popup.choose(choice):
                self.say("The site has changed that control meanwhile. Open it again.")
        finally:
            popup.discard()
