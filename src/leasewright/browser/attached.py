"""Keeps Playwright to our own tabs, in a browser that a person is using.

Left to itself, it dismisses the dialogs of every tab, and takes every download into a folder that
it then deletes. Chromium has one setting for where all downloads go, so we change it only while
one of our tabs waits for a download. A person's that begins just then is handed back.
Chromium tells of no download that an extension starts, so we look in the folder too.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any, Self

import psutil
from playwright.async_api import Browser, CDPSession, Dialog, Download, Page, Playwright

from leasewright.browser import playwright_internals
from leasewright.browser.bounded import in_background, succeeds
from leasewright.browser.everyday import discovery
from leasewright.errors import BrowserError
from leasewright.model.artifact_names import plain_name
from leasewright.system import files

log = logging.getLogger(__name__)

_CALL_TIMEOUT = 5.0
_OPEN_TIMEOUT = 15.0
_WAIT_FOR_THEIRS = 10.0
_EVENTS = ("dialog", "download")
# Chromium names a download by a UUID. Playwright keeps its traces in the same folder.
_DOWNLOADS = "????????-????-????-????-????????????*"

Note = Callable[[Hashable, str, object, bool], None]


class Guest:
    """Make one with `attach`, and end it with `leave`."""

    def __init__(self, browser: Browser, session: CDPSession, folder: Path) -> None:
        self.context = browser.contexts[0]
        self.tabs: dict[Page, Hashable] = {}
        """Ours, each with a name that another connection to the browser can work out too."""
        self._browser = browser
        self._session = session
        self._folder = folder
        self._numbers = itertools.count()
        self._listeners: set[tuple[Hashable, str, object]] = set()
        self._taking = False
        self._starting: set[str] = set()
        self._ours: set[str] = set()
        self._names: dict[str, str] = {}
        self._handing_back: dict[str, asyncio.Task[None]] = {}
        self._opening: set[asyncio.Task[Page]] | None = set()
        self._new_page = self.context.new_page
        vars(self.context)["new_page"] = self._open_tab
        self.context.on("dialog", self._on_dialog)
        self.context.on("download", self._on_download)
        browser.on("context", lambda ours: ours.on("download", self._note_ours))
        session.on("Browser.downloadWillBegin", self._on_begin)
        session.on("Browser.downloadProgress", self._on_progress)
        follow_listeners(self.context, None, self.note_listener)

    @classmethod
    async def attach(cls, playwright: Playwright, url: str, timeout: float) -> Self:
        # Not in the scratch, which is swept: a person's download may outlast us here.
        folder = Path(tempfile.mkdtemp(prefix="leasewright-downloads-"))
        async with contextlib.AsyncExitStack() as undo:
            undo.callback(files.remove_tree, folder)
            browser = await playwright.chromium.connect_over_cdp(
                url, timeout=timeout * 1000, no_defaults=True, artifacts_dir=folder
            )
            undo.push_async_callback(lambda: succeeds(browser.close(), _CALL_TIMEOUT))
            # At once, since until then Playwright dismisses dialogs.
            browser.contexts[0].on("dialog", lambda _: None)
            self = cls(browser, await browser.new_browser_cdp_session(), folder)
            with contextlib.suppress(Exception):  # A browser may allow no further context.
                await self._hear_of_downloads()
            undo.pop_all()
        return self

    async def _hear_of_downloads(self) -> None:
        """Neither Playwright nor we hear of any until we have set up those of some context."""
        await (await self._browser.new_context()).close()
        spare = await self._session.send("Target.createBrowserContext", {"disposeOnDetach": True})
        await self._session.send(
            "Browser.setDownloadBehavior", spare | {"behavior": "default", "eventsEnabled": True}
        )
        await self._session.send("Target.disposeBrowserContext", spare)

    async def leave(self) -> None:
        self._listeners.clear()
        self._starting.clear()
        await self._stop_taking()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_THEIRS):
                while self._theirs() and self._browser.is_connected():
                    await self._hand_back_untold()
                    await asyncio.sleep(0.05)
        await asyncio.gather(*self._handing_back.values(), return_exceptions=True)
        left = self._theirs()
        await succeeds(self._browser.close(), _CALL_TIMEOUT)
        for guid in left:
            name, place = self._name_of(guid), self._folder / guid
            log.warning("Your own download %r goes on, and will be saved as %s.", name, place)
        if not left:
            await asyncio.to_thread(files.remove_tree, self._folder)

    def note_listener(self, tab: Hashable, event: str, source: object, listening: bool) -> None:
        """Someone's code has begun or ceased to listen to a tab, or for None to all of them."""
        (self._listeners.add if listening else self._listeners.discard)((tab, event, source))
        self._steer_downloads()

    async def last_tabs(self) -> list[Page]:
        """All our tabs, with those that are just opening. No more can be opened."""
        opening, self._opening = self._opening, None
        if opening:
            await asyncio.wait(opening, timeout=_OPEN_TIMEOUT)
        return list(self.tabs)

    async def _open_tab(self) -> Page:
        if self._opening is None:
            raise BrowserError("No tab can be opened, because Leasewright has left the browser.")
        self._opening.add(task := in_background(self._open_and_follow()))
        task.add_done_callback(self._opening.discard)
        # A tab whose opening was cancelled would stay in the person's browser.
        return await asyncio.shield(task)

    async def _open_and_follow(self) -> Page:
        page = await self._new_page()
        follow_listeners(page, next(self._numbers), self.note_listener, self._adopt)
        return page

    def _adopt(self, page: Page, name: Hashable) -> None:
        self.tabs[page] = name
        page.on("close", self._forget)

    def _forget(self, page: Page) -> None:
        name = self.tabs.pop(page)
        self._listeners = {each for each in self._listeners if each[0] != name}
        self._steer_downloads()

    def _on_dialog(self, dialog: Dialog) -> None:
        if dialog.page in self.tabs:
            listened = {tab for tab, event, _ in self._listeners if event == "dialog"}
            if listened.isdisjoint({None, self.tabs[dialog.page]}):
                # As Playwright does in a browser of ours.
                leaving = dialog.type == "beforeunload"
                in_background(dialog.accept() if leaving else dialog.dismiss())

    @property
    def _wants_downloads(self) -> bool:
        return bool(self._starting) or any(each[1] == "download" for each in self._listeners)

    def _steer_downloads(self) -> None:
        if self._wants_downloads and not self._taking:
            self._taking = True
            self._set_downloads(behavior="allowAndName", downloadPath=str(self._folder))
        elif self._taking and not self._wants_downloads:
            in_background(self._stop_taking())

    async def _stop_taking(self) -> None:
        await self._catch_up()  # A wait ends just before we hear of its download.
        if self._taking and not self._wants_downloads:
            self._taking = False
            self._set_downloads(behavior="default")
            await self._hand_back_untold()

    async def _catch_up(self) -> bool:
        """Any round trip delivers the events that the browser has sent so far."""
        return await succeeds(self._session.send("Browser.getVersion"), _CALL_TIMEOUT)

    def _set_downloads(self, **setting: object) -> None:
        # It has to reach the browser before the click that follows.
        playwright_internals.send_at_once(
            self._session, "Browser.setDownloadBehavior", setting | {"eventsEnabled": True}
        )

    def _on_download(self, download: Download) -> None:
        if download.page not in self.tabs:
            return
        self._note_ours(download)
        if not self._taking:
            in_background(download.cancel())  # It would land among the person's files.
            return
        self._starting.add(guid := playwright_internals.file_name_of(download))
        in_background(self._keep_taking(guid, in_background(download.failure())))
        self._steer_downloads()

    def _note_ours(self, download: Download) -> None:
        self._ours.add(playwright_internals.file_name_of(download))

    async def _keep_taking(self, guid: str, ended: asyncio.Task[Any]) -> None:
        """Chromium chooses a download's folder a moment after it has told of the download."""
        while not (ended.done() or self._has(guid)):
            await asyncio.wait([ended], timeout=0.02)
        self._starting.discard(guid)
        self._steer_downloads()

    def _on_begin(self, event: dict[str, Any]) -> None:
        self._names[event["guid"]] = event["suggestedFilename"]

    def _on_progress(self, event: dict[str, Any]) -> None:
        if event["state"] != "inProgress":
            self._hand_back(event["guid"])

    async def _hand_back_untold(self) -> None:
        seen = self._theirs()
        if seen and await self._catch_up():  # A file may be there before we hear of it.
            for guid in seen - self._names.keys():
                self._hand_back(guid)

    def _hand_back(self, guid: str) -> None:
        theirs = guid not in self._ours and guid not in self._handing_back
        if theirs and (self._folder / guid).exists():
            self._handing_back[guid] = in_background(self._move(guid))

    async def _move(self, guid: str) -> None:
        found = (await self._session.send("SystemInfo.getProcessInfo"))["processInfo"]
        pid = next(each["id"] for each in found if each["type"] == "browser")
        await asyncio.to_thread(_move_to_downloads, self._folder / guid, self._name_of(guid), pid)

    def _theirs(self) -> set[str]:
        """The person's downloads that are in our folder, complete or not."""
        return {file.stem for file in self._folder.glob(_DOWNLOADS)} - self._ours

    def _name_of(self, guid: str) -> str:
        return self._names.get(guid, "download")

    def _has(self, guid: str) -> bool:
        return any(self._folder.glob(f"{guid}*"))


def follow_listeners(
    subject: Any, name: Hashable, note: Note, adopt: Callable[[Any, Hashable], None] | None = None
) -> None:
    """Tell `note` who listens to a context, or to a tab and its pop-ups, sync or async."""
    for event in _EVENTS:
        playwright_internals.on_listeners(subject, event, partial(note, name, event, subject))
    if name is not None:
        if adopt:
            adopt(subject, name)
        popups = itertools.count()
        subject.on("popup", lambda page: follow_listeners(page, (name, next(popups)), note, adopt))


def _move_to_downloads(file: Path, name: str, browser_pid: int) -> None:
    folder = _downloads_folder(browser_pid)
    folder.mkdir(parents=True, exist_ok=True)
    for copy in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (target := folder / files.local_name(plain_name(name, copy))).touch(exist_ok=False)
            shutil.move(file, target)
            return


def _downloads_folder(browser_pid: int) -> Path:
    """The one that is chosen in the browser's settings, or else the usual one."""
    with contextlib.suppress(psutil.Error, OSError, ValueError, LookupError):
        if data := discovery.folder_of(browser_pid) or _named_data_folder(browser_pid):
            profile = "Default"
            with contextlib.suppress(OSError, ValueError, LookupError):
                profile = json.loads((data / "Local State").read_bytes())["profile"]["last_used"]
            settings = json.loads((data / profile / "Preferences").read_bytes())
            return Path(settings["download"]["default_directory"])
    with contextlib.suppress(OSError, ValueError):
        # A Linux desktop names it in the person's language.
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        names = (config / "user-dirs.dirs").read_text("utf-8")
        if found := re.search(r'^XDG_DOWNLOAD_DIR="(?:\$HOME/|(?=/))(.+)"$', names, re.MULTILINE):
            return Path.home() / found[1]
    return Path.home() / "Downloads"


def _named_data_folder(browser_pid: int) -> Path | None:
    process = psutil.Process(browser_pid)
    # Chromium joins its arguments into one, so the folder's name may end at any space.
    words = " ".join(process.cmdline()).split("--user-data-dir=")[1].split(" ")
    names = (Path(process.cwd(), " ".join(words[:end])) for end in range(1, len(words) + 1))
    return next((each for each in names if (each / "Default").is_dir()), None)
