"""Listens to a tab and to its pop-ups, those to come included, for a while."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Page, Request, Response

# The context has these already. To ask a tab for one, and to stop, takes a message each.
_OF_REQUESTS = ("request", "response", "requestfinished", "requestfailed")

Listener = Callable[[Any], object]


class Listeners(contextlib.ExitStack):
    """Closing it removes them all."""

    def __init__(self, page: Page) -> None:
        super().__init__()
        self.tabs = [page]
        self._of_every_tab: list[tuple[str, Listener]] = []
        self.listen("popup", self._follow)

    def listen(self, event: str, listener: Listener) -> None:
        def if_ours(subject: Request | Response) -> None:
            if tab_of(subject) in self.tabs:
                listener(subject)

        if event in _OF_REQUESTS:
            self.listen_to(self.tabs[0].context, event, if_ours)
        else:
            self._of_every_tab.append((event, listener))
            for tab in self.tabs:
                self.listen_to(tab, event, listener)

    def listen_to(self, one: Page | BrowserContext, event: Any, listener: Any) -> None:
        one.on(event, listener)
        self.callback(one.remove_listener, event, listener)

    def _follow(self, tab: Page) -> None:
        self.tabs.append(tab)
        for event, listener in self._of_every_tab:
            self.listen_to(tab, event, listener)


def tab_of(subject: Request | Response) -> Page | None:
    try:
        return subject.frame.page
    except Exception:
        return None  # It is a service worker's, or its pop-up has yet to open.
