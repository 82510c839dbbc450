"""Get complete files through the browser, which streams them to disk with the profile's login."""

import asyncio
import contextlib
import secrets
import shutil
import time
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin

from playwright.async_api import Download, Error, Frame, Locator, Page

from leasewright.browser import extra_headers
from leasewright.browser.bounded import first_line, in_background, succeeds, to_the_end
from leasewright.browser.chromium.launch import Browser
from leasewright.browser.downloads import shown
from leasewright.browser.downloads.arrivals import Arrival, DownloadFailed, watch_arrivals
from leasewright.browser.downloads.blank_tabs import blank_tab
from leasewright.browser.downloads.click import Click
from leasewright.browser.downloads.click_trace import ClickTrace
from leasewright.browser.downloads.dead_ends import NothingHappened
from leasewright.browser.downloads.file_check import Downloaded, Finding, examine, names_a_page
from leasewright.browser.downloads.responses import Answer
from leasewright.browser.elements import Element, describe
from leasewright.browser.tabs import own_session
from leasewright.errors import BrowserError, InvalidInput, LeasewrightError, StorageError, TimedOut
from leasewright.model.origins import origin_of
from leasewright.model.values import quoted

_BAD_REQUEST = 400
_NOT_ALLOWED = (401, 403)
_NEARLY_FULL = 16 * 1024 * 1024
# How long the link may take to appear, or the download to follow a page, before the check runs.
_PATIENCE = 5.0


class Progress:
    """How far a download has come, for a caller that goes on using the tab meanwhile.

    That caller keeps the tab's other files itself, with `unasked`.
    """

    def __init__(self, on_begin: Callable[[Download], None]) -> None:
        self.on_begin = on_begin
        self.needs_page = True
        """It waits for a click's file, and so intercepts the tab's navigations."""
        self.click: Click | None = None
        self.work: asyncio.Task[Any] | None = None

    def give_up(self) -> bool:
        """Stop waiting for a click's file. One that has begun is never given up."""
        return bool(self.needs_page and self.work and self.work.cancel())


async def download(
    browser: Browser,
    page: Page | None,
    source: Locator | str,
    timeout: float,
    *,
    name: str | None = None,
    count: int | None = 1,
    confirm_signed_in: Callable[[], Awaitable[None]] | None = None,
    warn: Callable[[str], None] = lambda _: None,
    progress: Progress | None = None,
) -> list[tuple[Path, str]]:
    """Click a locator or fetch a URL. Gives files to delete, with the site's unchecked names.

    `count` is how many files of the click to wait for, or None for all that it gives. `name` is the
    task's own, and says what kind of file is expected. `confirm_signed_in` is called when the site
    answers as it might to a stranger, and what it raises passes through.
    """
    # The caller with a `progress` loses no file that the wait passes over, so nothing is amiss.
    warn_of_wait = (lambda _: None) if progress else warn
    transfer = _Transfer(browser, name, count, warn_of_wait, progress)
    work = transfer.progress.work = in_background(transfer.run(page, source))
    death = in_background(browser.dead.wait())
    stalled = in_background(transfer.stalled.wait())
    began = time.monotonic()
    try:
        ends: list[asyncio.Task[Any]] = [work, death]
        await asyncio.wait([*ends, stalled], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if stalled.done() and confirm_signed_in:
            await confirm_signed_in()
        left = max(began + timeout - time.monotonic(), 0)
        await asyncio.wait(ends, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        if browser.dead.is_set():
            raise BrowserError("The browser closed during a download, so no file was kept.")
        if not work.done():
            state = "finish" if transfer.begun else "begin"
            raise TimedOut(f"The download did not {state} within {timeout:g} s. {transfer.state()}")
        for got in work.result():
            finding = await asyncio.to_thread(examine, got, name)
            if finding.suspect and confirm_signed_in:
                await confirm_signed_in()
            if finding.fault:
                raise DownloadFailed(finding.fault)
            if finding.warning:
                warn(f"The download {quoted(name or got.name)} {finding.warning}.")
        return [(got.file, got.name) for got in work.result()]
    except BaseException as error:
        # The phase's time limit comes before ours, and does not know what was awaited.
        if isinstance(error, asyncio.CancelledError) and time.monotonic() > began + _PATIENCE:
            warn_of_wait(f"A download was cut off. {transfer.state()}")
        work.cancel()
        await to_the_end(transfer.discard(work))
        raise
    finally:
        death.cancel()
        stalled.cancel()


async def unasked(browser: Browser, begun: Download) -> tuple[Downloaded, Finding]:
    """Finish a download that the page has begun by itself. Gives a file to delete.

    Nobody said what to expect, and the site may give it only once, so a fault is only reported.
    """
    transfer = _Transfer(browser, None, 1, lambda _: None, None)
    transfer.begun.append(begun)
    answer = Answer(attached=True) if origin_of(begun.url) else None
    work = in_background(transfer.keep(Arrival(begun, answer, time.monotonic()), None))
    try:
        got = await work
        return got, await asyncio.to_thread(examine, got, None)
    except BaseException:
        await to_the_end(transfer.discard(work))
        raise


class _Transfer:
    def __init__(
        self,
        browser: Browser,
        name: str | None,
        count: int | None,
        warn: Callable[[str], None],
        progress: Progress | None,
    ) -> None:
        self.progress = progress or Progress(lambda _: None)
        self._browser = browser
        self._name = name
        self._count = count
        self._warn = warn
        self._files: list[Path] = []
        self._waiting: Callable[[], str] = lambda: "The site had not answered."
        self.begun: list[Download] = []
        self.stalled = asyncio.Event()
        """The tab may be on a sign-in page or an error page, where no download will come."""

    def state(self) -> str:
        return "The file was still on its way." if self.begun else self._waiting()

    async def run(self, page: Page | None, source: Locator | str) -> list[Downloaded]:
        try:
            if isinstance(source, str):
                return [await self._of_url(page.main_frame if page else None, source)]
            return await self._of_element(source)
        except LeasewrightError:
            raise
        except Exception as error:
            raise DownloadFailed(first_line(error)) from error

    async def discard(self, work: asyncio.Task[Any]) -> None:
        await asyncio.wait([work])
        for each in self.begun:
            if not self._browser.dead.is_set():
                await succeeds(each.cancel(), 5)
                await succeeds(each.delete(), 5)
        for file in self._files:
            file.unlink(missing_ok=True)

    def _begin(self, *arrivals: Arrival) -> None:
        self.progress.needs_page = False
        for each in arrivals:
            self.begun.append(each.download)
            self.progress.on_begin(each.download)

    @contextlib.asynccontextmanager
    async def _stalling(self, since: asyncio.Event | None = None) -> AsyncIterator[None]:
        async def stall() -> None:
            if since:
                await since.wait()
            await asyncio.sleep(_PATIENCE)
            self.stalled.set()

        noticing = in_background(stall())
        try:
            yield
        finally:
            noticing.cancel()

    async def _of_element(self, source: Locator) -> list[Downloaded]:
        self._waiting = lambda: "Its locator matched nothing."
        async with self._stalling():
            facts = await describe(source)
        if not (facts.shown or facts.canvas):
            try:
                return await self._of_click(source, facts)
            except NothingHappened:
                if not facts.picture:
                    raise
        self._waiting = lambda: "The site had not answered."
        element = await source.element_handle()
        frame = await element.owner_frame()
        assert frame
        if facts.picture and (held := await shown.loaded_picture(frame, facts.picture)):
            await to_the_end(asyncio.to_thread((file := self._new_file()).write_bytes, held[0]))
            return [Downloaded(file, held[1], None, None)]
        url = await shown.moved_on_to(element) or facts.shown or facts.picture
        url = url or await shown.drawing_of(source)
        return [await self._of_url(frame, url)]

    async def _of_click(self, source: Locator, facts: Element) -> list[Downloaded]:
        link, trace, pages_too = facts.link, ClickTrace(), names_a_page(self._name)
        try:
            async with (
                watch_arrivals(source.page, link, pages_too=pages_too) as arrivals,
                self._stalling(arrivals.responses.page_shown),
            ):
                click = Click(arrivals, trace, link, self._warn, picture=bool(facts.picture))
                self._waiting, self.progress.click = click.state, click
                files = await click.files(source, self._count, framed=facts.framed)
                self._begin(*files)
            # A link's address says what to expect only of the file that it leads to.
            promised = link if link and origin_of(link) and self._count == 1 else None
            return [await self.keep(each, promised) for each in files]
        finally:
            await to_the_end(trace.tidy())

    async def _of_url(self, frame: Frame | None, source: str) -> Downloaded:
        self.progress.needs_page = False
        if source.startswith("data:"):
            file = self._new_file()
            name = await to_the_end(asyncio.to_thread(_save_data_url, source, file))
            return Downloaded(file, name, None, None)
        if source.startswith("blob:") and frame:
            origin = origin_of(source.removeprefix("blob:"))
            frames = (each for each in (frame, *frame.page.frames) if origin_of(each.url) == origin)
            return await self._of_blob(next(frames, frame), source)
        url = urljoin(frame.url, source) if frame else source
        if origin_of(url) is None:
            raise InvalidInput(
                "A download needs a locator, or an http, https or data URL. "
                "A relative or blob URL also needs the page that it came from."
            )
        # The page's own request may carry a token, or be answered by its service worker.
        own = frame if frame and origin_of(frame.url) == origin_of(url) else None
        served = own and own.page.context.service_workers
        try:
            got = await self._with_login(url, _referrer(frame, url))
        except DownloadFailed as refusal:
            worth = refusal.status in _NOT_ALLOWED or (served and refusal.status)
            if own and worth and (better := await self._as_page(own, url)):
                return better
            raise
        wrong = served and (await asyncio.to_thread(examine, got, self._name)).fault
        if own and wrong and (better := await self._as_page(own, url)):
            got.file.unlink()
            return better
        return got

    async def _as_page(self, frame: Frame, url: str) -> Downloaded | None:
        if (fetched := await shown.fetch_as_page(frame, url)) is None:
            return None
        blob, name, answer = fetched
        try:
            return (await self._of_blob(frame, blob))._replace(name=name, link=url, answer=answer)
        finally:
            in_background(frame.evaluate("url => webkitURL.revokeObjectURL(url)", blob))

    async def _of_blob(self, frame: Frame, url: str) -> Downloaded:
        # A page's policy may forbid it to fetch a blob that it may save.
        readable = await frame.evaluate(shown.CAN_READ_BLOB, url)
        async with watch_arrivals(frame.page) as arrivals:
            await frame.evaluate(shown.SAVE, [url, ""])
            try:
                async with asyncio.timeout(None if readable else _PATIENCE):
                    arrival = await arrivals.first(url.partition("#")[0])
                self._begin(arrival)
                if readable or not await arrival.download.failure():
                    return await self.keep(arrival, None)
            except TimeoutError:
                pass
        raise DownloadFailed(
            "the page has let go of that blob, or it is a stream that plays in pieces"
        )

    async def _with_login(self, url: str, referrer: str | None) -> Downloaded:
        if authorization := self._browser.access.authorization_for(url):
            try:
                return await self._in_blank_tab(url, referrer, authorization)
            except DownloadFailed as refusal:
                # Cookies may do where the token has run out, and a signed link may allow no token.
                if refusal.status not in (_BAD_REQUEST, *_NOT_ALLOWED):
                    raise
        return await self._in_blank_tab(url, referrer, None)

    async def _in_blank_tab(
        self, url: str, referrer: str | None, authorization: str | None
    ) -> Downloaded:
        async with blank_tab(self._browser) as tab:
            if authorization:
                session = await own_session(tab)
                await extra_headers.authorize_tab(session, url, authorization)
            async with watch_arrivals(tab, url, pages_too=True, spaced=False) as arrivals:
                try:
                    await tab.goto(url, referer=referrer, wait_until="commit", timeout=0)
                except Exception as error:
                    if not _became_a_download(str(error), arrivals.responses.answer(url)):
                        raise DownloadFailed(first_line(error).partition(" at ")[0]) from None
                arrival = await arrivals.first()
                self._begin(arrival)
            if authorization:
                await session.detach()  # The tab's next download may have to go without it.
        return await self.keep(arrival, url)

    def _new_file(self) -> Path:
        self._files.append(self._browser.scratch / f"download-{secrets.token_hex(8)}")
        return self._files[-1]

    async def keep(self, arrival: Arrival, link: str | None) -> Downloaded:
        download, promised = arrival.download, arrival.answer and arrival.answer.length
        try:
            finished = await download.path()
        except Error:
            if not (failure := await download.failure()):
                raise
            self._blame_a_full_disk(promised)
            raise DownloadFailed(f"the transfer broke off ({failure})") from None
        if not finished.exists():
            raise DownloadFailed("the browser saved it where this machine cannot read it")
        await to_the_end(asyncio.to_thread(shutil.move, finished, file := self._new_file()))
        # Chromium checks this too, but does not promise to, and users bring their own release.
        if promised not in (None, size := file.stat().st_size):
            raise DownloadFailed(f"the site sent {size} of {promised} bytes")
        return Downloaded(file, download.suggested_filename, link, arrival.answer)

    def _blame_a_full_disk(self, needed: int | None) -> None:
        """Chromium says only "canceled", and deletes what it had written."""
        folder = self._browser.scratch
        if shutil.disk_usage(folder).free < (needed or _NEARLY_FULL):
            raise StorageError(
                f"Could not download into {folder}: the disk is full. "
                "Free some space, or set TMPDIR to a larger disk."
            )


def _referrer(frame: Frame | None, url: str) -> str | None:
    """As a link would send it: other sites learn only the origin."""
    if frame is None or (origin := origin_of(frame.url)) is None:
        return None
    if origin == origin_of(url):
        return urldefrag(frame.url).url
    return None if origin.startswith("https:") and url.startswith("http:") else f"{origin}/"


def _save_data_url(url: str, file: Path) -> str:
    with contextlib.suppress(ValueError), urllib.request.urlopen(url) as content:
        file.write_bytes(content.read())
        return shown.name_for(url, content.headers.get_content_type())
    raise InvalidInput("The data URL to download is malformed.")


def _became_a_download(error: str, answer: Answer | None) -> bool:
    """A navigation also fails when it becomes a download, or we refuse it."""
    if "net::ERR_" in error:
        return "ERR_ABORTED" in error
    # These words are Playwright's own, and may change.
    return answer is not None or "Download is starting" in error
