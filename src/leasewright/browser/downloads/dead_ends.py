"""Notices that a click will give no file, and says why.

A site may send a file over a socket minutes later, so silence alone proves nothing once the click
has asked it for work.
"""

import asyncio
import contextlib
import re
import time

from playwright.async_api import Request

from leasewright.browser.bounded import first_line
from leasewright.browser.downloads.arrivals import Arrivals, DownloadFailed
from leasewright.browser.downloads.click_trace import Work
from leasewright.browser.downloads.error_bodies import LONGEST, error_in, excerpt
from leasewright.browser.downloads.request_log import RequestLog
from leasewright.browser.downloads.responses import PDF_TYPE
from leasewright.browser.downloads.shown import name_for
from leasewright.model.origins import origin_of
from leasewright.model.url_patterns import READS, address

# How long nothing may happen: where all signs say that it is over, and where some do not.
PATIENCE, LONG_PATIENCE = 3.0, 10.0
_READ_TIMEOUT = 2.0
_SLOW = 2.5
_PROMISE = re.compile("begin|start|prepar|wait|moment|shortly", re.I)
_SHOWN = """() => ({
    text: document.body?.innerText.slice(0, 2000) ?? "",
    password: [...document.querySelectorAll("input[type=password]")].some(f => f.checkVisibility()),
    still: document.readyState === "complete" && !document.querySelector(
        "script, iframe, frame, embed, object, [onload], meta[http-equiv=refresh i]"),
})"""
_DIALOGS = {
    "print": "the click opens the print dialog. Give job.save what page.pdf() returns",
    "save": "the page opened a save dialog, and then finished no file",
    "alert": "the page said {text} in a dialog",
}
_QUESTION = (
    "the page asked {text} in a dialog, which was dismissed. "
    'Accept it with page.once("dialog", lambda dialog: dialog.accept())'
)
_NOTHING = (
    "the click started no download. If it opens a menu or a dialog, "
    "click it first, and give job.download the button in there"
)


class NothingHappened(DownloadFailed):
    """The click started nothing that could give a file, and showed no trouble."""


class DeadEnds:
    def __init__(self, arrivals: Arrivals, log: RequestLog, *, picture: bool) -> None:
        """A `picture` is clicked only in case it is a button, so less patience is due."""
        self._arrivals, self._log, self._picture = arrivals, log, picture
        self._errors_in: dict[Request, str | None] = {}
        self._errors: list[str] = []
        self._active_at = self._moved_at = self._updated_at = 0.0
        arrivals.listen("pageerror", lambda error: self._errors.append(first_line(error)))

    def update(self, work: Work) -> None:
        now = time.monotonic()
        # A page that was slow to answer has been working.
        slow, self._updated_at = now - self._updated_at > _SLOW, now
        if slow or work.waiting or self._log.loading(work) or self._log.awaits_answer(work):
            self._active_at = now
        if work.moving:
            self._moved_at = now

    def unsaved_pdf(self, work: Work) -> tuple[str, str] | None:
        """Its address and name, if fetching it was the last thing that the click did."""
        idle = time.monotonic() - self._active_at
        if not work.unsaved_pdf or work.handed_off or idle < PATIENCE:
            return None
        calls = self._log.calls(work)
        response = self._log.answers[calls[-1]] if calls else None
        if response is None or response.url != work.unsaved_pdf:
            return None
        self._active_at = time.monotonic()
        disposition = response.headers.get("content-disposition", "")
        return response.url, name_for(response.url, PDF_TYPE, disposition)

    async def check(self, work: Work, context: str) -> None:
        """Raise if the click has come to an end. `context` goes before the reason."""
        idle, calls = time.monotonic() - self._active_at, self._log.calls(work)
        taken = [r for r in calls if (answer := self._log.answers[r]) and answer.status < 400]
        # A page in a frame may begin the download whenever it likes.
        framed = any(r.url in work.opened for r in taken)
        handed_off = work.handed_off or self._log.connected or framed
        acted = work.asked or work.opened or any(r.method not in READS for r in calls)
        if self._picture and not (acted or handed_off or work.dialog):
            if idle >= PATIENCE / 3:
                raise NothingHappened("the click started no download")
        elif idle >= PATIENCE and (why := await self._why(work, calls, taken, handed_off)):
            raise (NothingHappened if why is _NOTHING else DownloadFailed)(context + why)

    async def _why(
        self, work: Work, calls: list[Request], taken: list[Request], handed_off: bool
    ) -> str | None:
        idle = time.monotonic() - self._active_at
        still = min(idle, time.monotonic() - max(self._moved_at, self._log.loaded_at))
        # After a plain sign of trouble, a page that is always in motion is not waited for long.
        over, long_still = still >= PATIENCE or idle >= LONG_PATIENCE, still >= LONG_PATIENCE
        last, why = await self._last_trouble(calls)
        if why and (work.asked or work.opened or not handed_off):
            unsure = handed_off or any(request is not last for request in taken)
            return why if long_still or (over and not unsure) else None
        if self._arrivals.responses.page_shown.is_set():
            return None if work.handed_off else await self._final_page(long_still)
        if handed_off or any(request.method not in READS for request in taken):
            return None
        why = self._trouble_in_page(work)
        return why or _NOTHING if long_still or (over and why and not taken) else None

    async def _last_trouble(self, calls: list[Request]) -> tuple[Request | None, str | None]:
        """Of the site's own calls if it has any, since a blocked tracker is no trouble."""
        home = origin_of(self._arrivals.tabs[0].url)
        if not (calls := [r for r in calls if origin_of(r.url) == home] or calls):
            return None, None
        last, where = calls[-1], address(calls[-1].url)
        if (response := self._log.answers[last]) is None:
            return last, f"the page's request to {where} failed ({last.failure})"
        if response.status >= 400:
            return last, f"the site answered HTTP {response.status} to {where}"
        if last not in self._errors_in and "json" in response.headers.get("content-type", ""):
            with contextlib.suppress(Exception):
                async with asyncio.timeout(_READ_TIMEOUT):
                    small = (await last.sizes())["responseBodySize"] <= LONGEST
                    text = await response.text() if small else ""
                self._errors_in[last] = error_in(text, final=True)
        if said := self._errors_in.get(last):
            return last, f"the site answered {where} with an error: {excerpt(said)}"
        return None, None

    def _trouble_in_page(self, work: Work) -> str | None:
        if work.dialog:
            text = excerpt(work.dialog.get("text", ""))
            return _DIALOGS.get(work.dialog["kind"], _QUESTION).format(text=text)
        return f"the page's script threw {excerpt(self._errors[0])}" if self._errors else None

    async def _final_page(self, long_still: bool) -> str | None:
        """Another page may be the site's "your download will begin shortly"."""
        tabs = [tab for tab in self._arrivals.tabs if not tab.is_closed()]
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_READ_TIMEOUT):
                shown = await tabs[-1].evaluate(_SHOWN)
            led = f"the click led to {address(tabs[-1].url)}"
            final = shown["still"] and not self._arrivals.responses.refreshes
            if final or (long_still and not _PROMISE.search(shown["text"])):
                if shown["password"]:
                    return f"{led}, which asks for a password"
                if said := error_in(shown["text"]):
                    return f"{led}, which says {excerpt(said)}"
            if final:
                return f'{led}, a web page. To keep that, pass a name such as name="page.html"'
        return None
