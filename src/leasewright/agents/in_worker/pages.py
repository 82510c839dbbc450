"""An agent's tab with its pop-ups, and what they ask of it: dialogs and file choosers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from leasewright.agents.in_worker.reading import Reader
from leasewright.browser.bounded import in_background, succeeds
from leasewright.browser.frames import is_frozen
from leasewright.browser.listeners import Listeners
from leasewright.model.url_patterns import address

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Download, FileChooser, Page

_POP_UP_SECONDS = 2.0
_DIALOG_SECONDS = 3.0
_NEW_REFS = "The tools now act in {}, and earlier refs do not apply."


class Pages:
    def __init__(
        self,
        listeners: Listeners,
        send: Callable[[dict[str, Any]], None],
        reader: Reader,
    ) -> None:
        self.all = listeners.tabs
        """In the order of their opening, with those that have closed."""
        self.stuck: set[Page] = set()
        self.acted_in: set[Page] = set()
        self._spent: set[Page] = set()
        self.accepting = False
        self.uploading = False
        self.chooser: FileChooser | None = None
        self._send, self._reader = send, reader
        listeners.listen("popup", self._on_pop_up)
        listeners.listen("close", self._on_close)
        listeners.listen("download", self._on_download)
        listeners.listen("dialog", self._on_dialog)
        listeners.listen("filechooser", self._on_chooser)

    def front(self, stuck: set[Page] | None = None) -> Page:
        """The newest pop-up that is open and not stuck, or else the tab itself."""
        stuck = self.stuck if stuck is None else stuck
        return next((each for each in self._pop_ups() if each not in stuck), self.all[0])

    async def stuck_now(self) -> set[Page]:
        """The pop-ups in front of the newest page that answers."""
        stuck = set()
        for page in self._pop_ups():
            if not await is_frozen(page.main_frame, _POP_UP_SECONDS):
                break
            stuck.add(page)
        return stuck

    def _pop_ups(self) -> list[Page]:
        return [
            each for each in reversed(self.all[1:]) if not each.is_closed() and self._shows(each)
        ]

    def _shows(self, page: Page) -> bool:
        """A pop-up that only fetched a file has nothing to show."""
        return page.url != "" and not (page in self._spent and page.url == "about:blank")

    def _on_download(self, download: Download) -> None:
        page = download.page
        if page.url == "" and page is not self.all[0]:
            in_background(page.close())  # The download goes on without it.
        elif page in self._pop_ups() and page.url == "about:blank" and page not in self.acted_in:
            self._tell_of_end(page, "only began a download")
            self._spent.add(page)

    def _on_pop_up(self, page: Page) -> None:
        if self._shows(page):
            self._send({"event": f"A pop-up opened at {self._at(page)}. {_NEW_REFS.format('it')}"})

    def _on_close(self, page: Page) -> None:
        if not self.all[0].is_closed() and self._shows(page):
            self._tell_of_end(page, "closed")

    def _tell_of_end(self, page: Page, how: str) -> None:
        was_in_front = self.all.index(page) >= self.all.index(self.front())
        refs = f" {_NEW_REFS.format('the page behind it')}" * was_in_front
        self._send({"event": f"The pop-up at {self._at(page)} {how}.{refs}"})

    def _on_chooser(self, chooser: FileChooser) -> None:
        self.chooser = chooser
        if not self.uploading:
            self._send({"event": "A file chooser opened. Call upload with the same ref."})

    async def _on_dialog(self, dialog: Dialog) -> None:
        accept = self.accepting or dialog.type == "beforeunload"
        await self._reader.learn_cookies(self.all[0])
        text = self._reader.shown(dialog.message, 500)
        self._send({"dialog": f"{dialog.type} {'accepted' if accept else 'dismissed'}: {text}"})
        await succeeds(dialog.accept() if accept else dialog.dismiss(), _DIALOG_SECONDS)

    def _at(self, page: Page) -> str:
        return self._reader.shown(address(page.url), 200)
