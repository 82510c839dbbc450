"""Get a complete file through the browser, which streams it to disk with the profile's login."""

import asyncio
import contextlib
import mimetypes
import secrets
import shutil
import time
import urllib.request
import weakref
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin

from playwright.async_api import Download, Locator, Page

from leasewright.browser._bounded import first_line, in_background, succeeds, to_the_end
from leasewright.browser._responses import watch_responses
from leasewright.browser.launch import Browser
from leasewright.browser.login import origin_of
from leasewright.errors import BrowserError, InvalidInput, LeasewrightError, StorageError, TimedOut

# Chromium silently drops a page's downloads beyond ten a second.
_CLICK_SPACING = 0.12
_NEARLY_FULL = 16 * 1024 * 1024
_LINK_OF = "element => element.closest('a[href], area[href]')?.href"
_SAVE_BLOB = """async url => {
    await (await fetch(url).catch(() => null))?.body?.cancel();
    Object.assign(document.createElement("a"), {href: url, download: ""}).click();
}"""


@dataclass
class _Turns:
    """A download does not say which click began it, so a page begins one at a time."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_began: float = 0
    abandoned: bool = False


_turns: weakref.WeakKeyDictionary[Page, _Turns] = weakref.WeakKeyDictionary()


async def download(
    browser: Browser, page: Page | None, source: Locator | str, timeout: float
) -> tuple[Path, str]:
    """Click a locator or fetch a URL. Gives a file to delete, and the site's unchecked name."""
    transfer = _Transfer(browser)
    work = in_background(transfer.run(page, source))
    death = in_background(browser.dead.wait())
    try:
        await asyncio.wait([work, death], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if browser.dead.is_set():
            raise BrowserError("The browser closed during a download, so no file was kept.")
        if not work.done():
            state = "finish" if transfer.download else "begin"
            raise TimedOut(f"The download did not {state} within {timeout:g} s.")
        return transfer.file, work.result()
    except BaseException as error:
        work.cancel()
        await to_the_end(transfer.discard(work))
        if isinstance(error, Exception) and not isinstance(error, LeasewrightError):
            raise _failed(first_line(error)) from error
        raise
    finally:
        death.cancel()


def _failed(why: str) -> LeasewrightError:
    return LeasewrightError(f"The download failed, and no file was kept: {why}.")


class _Transfer:
    def __init__(self, browser: Browser) -> None:
        self._browser = browser
        self._promised: int | None = None
        self.file = browser.scratch / f"download-{secrets.token_hex(8)}"
        self.download: Download | None = None

    async def run(self, page: Page | None, source: Locator | str) -> str:
        if not isinstance(source, str):
            link = await source.evaluate(_LINK_OF, timeout=0)
            link = link if isinstance(link, str) else None
            return await self._keep(
                await self._begin(source.page, link, lambda: source.click(timeout=0))
            )
        if source.startswith("data:"):
            return await to_the_end(asyncio.to_thread(_save_data_url, source, self.file))
        if source.startswith("blob:") and page is not None:
            origin = origin_of(source.removeprefix("blob:"))
            frame = next((f for f in page.frames if origin_of(f.url) == origin), page.main_frame)
            return await self._keep(
                await self._begin(page, source, lambda: frame.evaluate(_SAVE_BLOB, source))
            )
        url = urljoin(page.url, source) if page else source
        if origin_of(url) is None:
            raise InvalidInput(
                "A download needs a locator, or an http, https or data URL. "
                "A relative or blob URL also needs the page that it came from."
            )
        return await self._keep(await self._begin_in_new_tab(url, _referrer(page, url)))

    async def discard(self, work: asyncio.Task[str]) -> None:
        await asyncio.wait([work])
        if self.download and not self._browser.dead.is_set():
            await succeeds(self.download.cancel(), 5)
            await succeeds(self.download.delete(), 5)
        self.file.unlink(missing_ok=True)

    async def _begin_in_new_tab(self, url: str, referrer: str | None) -> Download:
        async def navigate() -> None:
            try:
                await tab.goto(url, referer=referrer, wait_until="commit", timeout=0)
            except Exception as error:
                # That is how a navigation ends when it becomes a download, or when we refuse it.
                if not any(s in str(error) for s in ("Download is starting", "ERR_ABORTED")):
                    raise _failed(first_line(error).partition(" at ")[0]) from None

        tab = await self._browser.new_page()
        try:
            # What a service worker answers cannot be checked or turned into a download.
            session = await tab.context.new_cdp_session(tab)
            await session.send("Network.enable")
            await session.send("Network.setBypassServiceWorker", {"bypass": True})
            return await self._begin(tab, url, navigate, pages_too=True)
        finally:
            await self._browser.close_page(tab)

    async def _begin(
        self,
        page: Page,
        link: str | None,
        trigger: Callable[[], Coroutine[Any, Any, object]],
        *,
        pages_too: bool = False,
    ) -> Download:
        turns = _turns.setdefault(page, _Turns())
        began: asyncio.Future[Download | str] = asyncio.get_running_loop().create_future()
        popups: list[Page] = []

        def settle(outcome: Download | str) -> None:
            if not began.done():
                self.download = None if isinstance(outcome, str) else outcome
                began.set_result(outcome)

        def on_download(found: Download) -> None:
            # The late answer to a click that was given up must not pass for this one's.
            made_by_the_page = origin_of(found.url) is None
            expected = made_by_the_page or found.url == link or responses.saw(found.url)
            if expected or not turns.abandoned:
                settle(found)

        def on_popup(popup: Page) -> None:
            popups.append(popup)
            popup.on("download", on_download)

        def on_close(_page: Page) -> None:
            settle("its tab was closed")

        async with turns.lock, watch_responses(page, link, pages_too=pages_too) as responses:
            await asyncio.sleep(turns.last_began + _CLICK_SPACING - time.monotonic())
            responses.failure.add_done_callback(lambda failure: settle(failure.result()))
            page.on("download", on_download)
            page.on("popup", on_popup)
            page.on("close", on_close)
            try:
                await trigger()
                outcome = await began
            except BaseException:
                turns.abandoned = True
                raise
            finally:
                turns.last_began = time.monotonic()
                page.remove_listener("download", on_download)
                page.remove_listener("popup", on_popup)
                page.remove_listener("close", on_close)
                for popup in popups:
                    popup.remove_listener("download", on_download)
        if isinstance(outcome, str):
            raise _failed(outcome)
        self._promised = responses.promised_bytes(outcome.url)
        return outcome

    async def _keep(self, download: Download) -> str:
        if failure := await download.failure():
            self._blame_a_full_disk()
            raise _failed(f"the transfer broke off ({failure})")
        finished = await download.path()
        if not finished.exists():
            raise _failed("the browser saved it where this machine cannot read it")
        await to_the_end(asyncio.to_thread(shutil.move, finished, self.file))
        # Chromium checks this too, but does not promise to, and users bring their own release.
        if self._promised not in (None, size := self.file.stat().st_size):
            raise _failed(f"the site sent {size} of {self._promised} bytes")
        return download.suggested_filename

    def _blame_a_full_disk(self) -> None:
        """Chromium says only "canceled", and deletes what it had written."""
        folder = self._browser.scratch
        if shutil.disk_usage(folder).free < (self._promised or _NEARLY_FULL):
            raise StorageError(
                f"Could not download into {folder}: the disk is full. "
                "Free some space, or set TMPDIR to a larger disk."
            )


def _referrer(page: Page | None, url: str) -> str | None:
    """As a link would send it: other sites learn only the origin."""
    if page is None or (origin := origin_of(page.url)) is None:
        return None
    if origin == origin_of(url):
        return urldefrag(page.url).url
    return None if origin.startswith("https:") and url.startswith("http:") else f"{origin}/"


def _save_data_url(url: str, file: Path) -> str:
    with contextlib.suppress(ValueError), urllib.request.urlopen(url) as content:
        file.write_bytes(content.read())
        return "download" + (mimetypes.guess_extension(content.headers.get_content_type()) or "")
    raise InvalidInput("The data URL to download is malformed.")
