"""The page probe: write a marker in each of two tabs, and see where the markers turn up.

The order is forced, so the result does not depend on a race:

    open A, open B
    A writes; look in A and B; reload B; look
    B writes; look in A and B; reload A; look; reload B; look
    open a bystander, C; look

It presses no key and clicks nothing. It cannot see a marker that the site encrypts or compresses
until that comes back in a page, so a draft in such a cookie is reported as the server's.
"""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, cast
from urllib.parse import urlsplit

from playwright.async_api import BrowserContext, Cookie, Error, Page

from leasewright.browser.bounded import succeeds
from leasewright.browser.tabs import close_surely
from leasewright.errors import InvalidInput
from leasewright.probe import scripts
from leasewright.probe.markers import holds, new_marker
from leasewright.probe.report import Channel, PageReport, Sighting, address
from leasewright.probe.tab import Inconclusive, Plan, Tab
from leasewright.probe.template import WORKSPACE

MAX_WAIT_SECONDS = 600


async def probe_page(
    context: BrowserContext,
    url: str,
    field: str,
    *,
    autosave: float = 2.0,
    timeout: float = 30.0,
    check: Callable[[Page], Awaitable[bool]] | None = None,
) -> PageReport:
    """Find out whether input in the `field` selector stays in its tab, submitting nothing.

    Each tab gets its own value for `{workspace}` in the URL, if that is there. After each write
    and load the probe waits for a quiet network and for `autosave` seconds, which must be longer
    than the site's debounce. `timeout` bounds each step. `check` says whether the profile is
    signed in; without it the probe goes by the look of the page, and knows only English labels.
    """
    validate(url, field, autosave, timeout)
    experiment = _Experiment(context, url, field, autosave, timeout, check)
    try:
        return await experiment.run()
    finally:
        for tab in experiment.tabs:
            await tab.close()


def validate(url: str, field: str, autosave: float, timeout: float) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InvalidInput("The address to probe must start with http:// or https:// and a host.")
    if not field.strip():
        raise InvalidInput("The field's selector is empty. Give one such as '#prompt'.")
    if not (0 <= autosave <= MAX_WAIT_SECONDS and 0 < timeout <= MAX_WAIT_SECONDS):
        raise InvalidInput(
            f"The autosave wait ({autosave:g}) must be 0 or more, the timeout ({timeout:g}) above "
            f"0, and neither over {MAX_WAIT_SECONDS} seconds."
        )


class _Experiment:
    def __init__(
        self,
        context: BrowserContext,
        url: str,
        field: str,
        autosave: float,
        timeout: float,
        check: Callable[[Page], Awaitable[bool]] | None,
    ) -> None:
        self.tabs: list[Tab] = []
        self._context, self._url, self._check = context, url, check
        self._markers = {name: new_marker() for name in "AB"}
        self._workspaces = {name: f"probe{secrets.token_hex(6)}" for name in "ABC"}
        markers, workspaces = list(self._markers.values()), list(self._workspaces.values())
        self._plan = Plan(field, markers, workspaces, autosave, timeout, check is not None)
        self._sightings: dict[tuple[str, str, Channel, str], Sighting] = {}
        self._doubts: list[str] = []
        self._storage_before: object = None

    async def run(self) -> PageReport:
        cookies_before = await self._context.cookies()
        try:
            await self._check_signed_in()
            await self._interleave()
            await self._check_signed_in()
            self._weigh_addresses()
            self._weigh_files()
        except Inconclusive as reason:
            self._doubts.append(str(reason))
        self._doubts += [
            f"The site refused a request, so it may not have saved or loaded a draft: {refused}."
            for refused in dict.fromkeys(tab.traffic.refused for tab in self.tabs)
            if refused
        ]
        redirects = tuple(dict.fromkeys(move for tab in self.tabs for move in tab.redirects))
        return PageReport(
            url=address(self._url),
            field=self._plan.field,
            by_workspace=WORKSPACE in self._url,
            sightings=tuple(self._sightings.values()),
            redirects=redirects,
            doubts=tuple(self._doubts),
            not_put_back=tuple(await self._put_back(cookies_before)),
        )

    async def _interleave(self) -> None:
        a = await self._open("A")
        b = await self._open("B")
        self._storage_before = await a.run(scripts.REMEMBER_STORAGE)

        await self._write(a)
        await self._look(b, "after tab A wrote")
        await self._reload(b)

        await self._write(b)
        kept = await self._look(a, "after tab B wrote")
        if (a.name, "field") not in kept and not a.original["isFile"]:
            self._doubts.append("Tab A's field lost its input while tab B was in use.")
        await self._reload(a)
        await self._reload(b)

        await self._look(await self._open("C"), "when it opened")

    async def _open(self, name: str) -> Tab:
        workspace = self._workspaces[name]
        url = self._url.replace(WORKSPACE, workspace)
        tab = Tab(name, await self._context.new_page(), url, workspace, self._plan)
        self.tabs.append(tab)
        await tab.open()
        return tab

    async def _write(self, tab: Tab) -> None:
        await tab.write(self._markers[tab.name])
        seen = await self._look(tab, "after it wrote")
        if (tab.name, "field") not in seen and not tab.original["isFile"]:
            raise Inconclusive(
                f"The field in tab {tab.name} did not keep the marker. Choose a field that takes "
                f"{len(self._markers[tab.name])} letters and digits."
            )

    async def _reload(self, tab: Tab) -> None:
        await tab.reload()
        await self._look(tab, "after a reload")

    async def _look(self, tab: Tab, when: str) -> set[tuple[str, Channel]]:
        writers = {marker: name for name, marker in self._markers.items()}
        tab.note_late_move()
        found = await tab.look()
        seen = {(writers[marker], channel) for marker, channel, _ in found}
        # Outside a form, another tab's file is known to be the attachment by taking our place.
        replaced = tab.original["isFile"] and tab.wrote and not _shows(seen, tab.name)
        for marker, channel, name in found:
            if replaced and channel == "page":
                channel = "field"
            sighting = Sighting(marker, writers[marker], tab.name, channel, name, when)
            self._sightings.setdefault((marker, tab.name, channel, name), sighting)
        return seen

    async def _check_signed_in(self) -> None:
        if self._check is None:
            return
        page = await self._context.new_page()
        try:
            signed_in = await self._check(page)
        except Inconclusive:
            raise
        except Exception as error:  # It means "unknown", and the markers must still go.
            raise Inconclusive(
                f"The check raised {type(error).__name__}, so the profile may be signed out."
            ) from None
        finally:
            await succeeds(close_surely(page), self._plan.timeout)
        if not signed_in:
            raise Inconclusive("The check says that the profile is signed out. Sign it in.")

    def _weigh_addresses(self) -> None:
        strayed = [t for t in self.tabs if t.workspace in t.url and t.workspace not in t.page.url]
        targets = {tab.page.url.partition("?")[0] for tab in self.tabs}
        if strayed:
            self._doubts.append(
                f"The site moved tab {strayed[0].name} out of the workspace that it asked for, "
                "so a job cannot choose its own by this address."
            )
        elif len(targets) == 1 and self._check is None:
            moves = [move for move in self.tabs[0].redirects if move.source != move.target]
            if moves:
                self._doubts.append(
                    f"Every tab was sent to {moves[-1].target!r}, as happens when a profile is "
                    "signed out. If that is the right page, probe its address."
                )

    def _weigh_files(self) -> None:
        first, sightings = self.tabs[0], self._sightings.values()
        if not first.original["isFile"] or any(s.harmful for s in sightings):
            return
        if any(s.shared and s.channel == "page" for s in sightings):
            self._doubts.append(
                "One tab showed another's file outside the field's form. That is harmless in a "
                "list of uploads, and harmful if it is the attachment."
            )
        elif first.uploaded and not any(
            first.file_was_taken or s.channel != "field" for s in sightings
        ):
            self._doubts.append(
                "The site took the file and never showed its name, so it cannot be followed."
            )

    async def _put_back(self, cookies_before: list[Cookie]) -> list[str]:
        writers = [tab for tab in self.tabs if tab.wrote]
        if not writers:
            return []
        # A page may save its field as it closes, which would undo the undoing.
        for tab in self.tabs:
            if not tab.wrote:
                await tab.close()
        left = await _undo_writes(writers, self._plan, cookies_before, self._storage_before)
        if WORKSPACE in self._url and any(tab.traffic.writes for tab in writers):
            names = ", ".join(tab.workspace for tab in self.tabs)
            left.append(f"The site may keep the workspaces {names}.")
        return left


def _shows(seen: set[tuple[str, Channel]], writer: str) -> bool:
    return (writer, "field") in seen or (writer, "page") in seen


async def _undo_writes(
    writers: Sequence[Tab], plan: Plan, cookies: Sequence[Cookie], storage: object
) -> list[str]:
    """Returns what is left. The site's own autosave does most: only that reaches the server."""
    left: list[str] = []
    for tab in reversed(writers):
        try:
            await tab.put_field_back()
        except Inconclusive as reason:
            left.append(f"What tab {tab.name} wrote may still be in the site's draft. {reason}")
        if tab.original["isFormatted"]:
            left.append("The field's text was put back without its formatting.")
        if tab.uploaded:
            left.append(f"Tab {tab.name} uploaded a small file, which the site may keep.")
    try:
        await _put_cookies_back(writers[0].page.context, plan, cookies)
        await writers[0].run(scripts.PUT_STORAGE_BACK, [plan.spellings, plan.workspaces, storage])
        for tab in writers:
            tab.traffic.take_received()
            await tab.reload()
            for marker, channel, name in await tab.look():
                if channel != "session_storage":  # It ends with the tab.
                    place = Sighting(marker, tab.name, tab.name, channel, name, "").place
                    left.append(f"The marker {marker} is still in {place}.")
    except (Inconclusive, Error):
        left.append("The probe could not check that its markers are gone.")
    # That last load may have stored the workspaces' keys again.
    with suppress(Inconclusive):
        await writers[0].run(scripts.PUT_STORAGE_BACK, [plan.spellings, plan.workspaces, storage])
    return list(dict.fromkeys(left))


async def _put_cookies_back(context: BrowserContext, plan: Plan, before: Sequence[Cookie]) -> None:
    earlier = {(c["name"], c["domain"], c["path"]): c for c in before}
    for cookie in await context.cookies():
        name, domain, path = cookie["name"], cookie["domain"], cookie["path"]
        # One that the server keeps to itself may be the login too, and an older one would end it.
        if cookie["httpOnly"]:
            continue
        if any(workspace in name + path for workspace in plan.workspaces) or any(
            holds(f"{name} {cookie['value']}", marker) for marker in plan.markers
        ):
            # Expiring it touches no other cookie, where `clear_cookies` rewrites the whole jar.
            restored = earlier.get((name, domain, path)) or {**cookie, "expires": 1}
            await context.add_cookies([cast(Any, restored)])
