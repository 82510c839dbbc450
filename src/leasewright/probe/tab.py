"""One of the probe's tabs: load it, write in its field, and look for markers."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import Error, Frame, Page
from playwright.async_api import TimeoutError as PlaywrightTimeout

from leasewright.browser.bounded import succeeds
from leasewright.browser.frames import ask_frames
from leasewright.browser.tabs import close_surely
from leasewright.errors import InvalidInput
from leasewright.probe import scripts
from leasewright.probe.markers import holds, marked_file, spellings
from leasewright.probe.report import Channel, Redirect, address
from leasewright.probe.traffic import STREAM_SECONDS, Traffic

_SIGN_IN_PATH = re.compile(r"/(log[-_]?(in|on)|sign[-_]?(in|on)|sso|auth|authorize)\b", re.I)

_FRAME_TIMEOUT = 2.0

_CAUSES = {
    "strict mode violation": "the selector now matches several elements, and must match one",
    "context was destroyed": "the page went to another address meanwhile",
    "webkitdirectory": "that input takes a folder, and the probe has only a file to give",
    "crashed": "the tab crashed",
}

Finding = tuple[str, Channel, str]


class Inconclusive(Exception):
    """The experiment cannot go on. The message says why, and is safe to show."""


@dataclass(frozen=True, slots=True)
class Plan:
    field: str
    markers: Sequence[str]
    workspaces: Sequence[str]
    autosave: float
    timeout: float
    known_signed_in: bool

    @property
    def spellings(self) -> dict[str, list[str]]:
        return {marker: spellings(marker) for marker in self.markers}


class Tab:
    def __init__(self, name: str, page: Page, url: str, workspace: str, plan: Plan) -> None:
        self.name, self.page, self.url, self.workspace = name, page, url, workspace
        self.traffic = Traffic(page, plan.markers)
        self.redirects: list[Redirect] = []
        self.original: dict[str, Any] = {}
        self.wrote = False
        self.uploaded = False
        self.file_was_taken = False
        """The page emptied the input, as drop zones do."""
        self._plan = plan
        self._field = page.locator(plan.field)
        self._settled_at = url
        page.set_default_timeout(plan.timeout * 1000)
        page.set_default_navigation_timeout(plan.timeout * 1000)

    async def open(self) -> None:
        with self._step(f"load {address(self.url)!r}"):
            await self.traffic.listen()
            await self._check_selector()
            response = await self.page.goto(self.url, wait_until="domcontentloaded")
            await self._arrive(response.url if response else self.page.url)
            self.original = await self._field.evaluate(scripts.DESCRIBE_FIELD)
        if not (self.original["isFile"] or self.original["takesText"]):
            raise Inconclusive(
                f"{self._plan.field!r} takes neither free text nor a file. Choose a text field, "
                "an editable element or a file input."
            )

    async def reload(self) -> None:
        with self._step("reload"):
            response = await self.page.reload(wait_until="domcontentloaded")
            await self._arrive(response.url if response else self.page.url)

    async def write(self, marker: str) -> None:
        with self._step("write in the field"):
            await self._check_page()
            await self.page.evaluate(scripts.HOLD_BACK_FORMS)
            self.wrote = True
            writes = self.traffic.writes
            if self.original["isFile"]:
                await self._field.set_input_files(marked_file(marker, self.original["accept"]))
            else:
                await self._type(marker)
            await self._settle()
            self.uploaded = self.original["isFile"] and self.traffic.writes > writes
            if await self.page.evaluate(scripts.HELD_A_FORM):
                raise Inconclusive(
                    "The page tried to submit a form when the field changed. The probe stopped "
                    "it, so it cannot tell what that would have shared."
                )
            await self._check_page()
            self.file_was_taken = await self._field.evaluate("field => field.files?.length === 0")

    async def put_field_back(self) -> None:
        with self._step("put the field back"):
            await self._check_field()
            await self.page.evaluate(scripts.HOLD_BACK_FORMS)
            if self.original["isFile"]:
                await self._field.set_input_files([])
            else:
                await self._type(self.original["value"])
            await self._settle()

    async def look(self) -> list[Finding]:
        """Every marker that this tab can see, with the channel and the name of the place."""
        found: list[Finding] = []
        markers = self._plan.spellings

        async def look_in(frame: Frame) -> None:
            found.extend(await frame.evaluate(scripts.FIND_IN_PAGE, [markers, None]))
            # Last, since a sandboxed frame has no storage.
            found.extend(await frame.evaluate(scripts.FIND_IN_STORAGE, markers))

        with self._step("look for markers"):
            field = await self._field.element_handle()
            found += await self.run(scripts.FIND_IN_PAGE, [markers, field])
            found += await self.run(scripts.FIND_IN_STORAGE, markers)
            await ask_frames(self.page.frames[1:], look_in, _FRAME_TIMEOUT)
            others = set(self._plan.workspaces) - {self.workspace}
            for cookie in await self.page.context.cookies():
                if not any(workspace in cookie["path"] for workspace in others):
                    text = f"{cookie['name']} {cookie['value']}"
                    found += [(m, "cookies", cookie["name"]) for m in markers if holds(text, m)]
        return found + [(m, "server", source) for m, source in self.traffic.take_received()]

    async def run(self, script: str, argument: object = None) -> Any:
        with self._step("read the page"):
            async with asyncio.timeout(self._plan.timeout):
                return await self.page.evaluate(script, argument)

    async def close(self) -> None:
        await succeeds(close_surely(self.page), self._plan.timeout)
        await self.traffic.close()

    def note_late_move(self) -> None:
        self._note_move(self.page.url, late=True)

    async def _type(self, text: str) -> None:
        await self._field.fill(text)
        # Autosave listens to any of input, keyup, change and blur. No key is pressed.
        await self._field.dispatch_event("keyup")
        await self._field.blur()

    async def _arrive(self, loaded_url: str) -> None:
        self._note_move(loaded_url, late=False)
        await self._load()
        await self._settle()
        await self._check_page()

    async def _load(self) -> None:
        """A page with a frame that never comes never counts as loaded, and works all the same."""
        await succeeds(self.page.wait_for_load_state(), min(self._plan.timeout, STREAM_SECONDS))
        self.traffic.forget_frame_loads()

    async def _settle(self) -> None:
        plan = self._plan
        await self.traffic.quiet(plan.timeout)
        try:
            async with asyncio.timeout(plan.autosave + plan.timeout):
                await self.page.evaluate(scripts.PAUSE, plan.autosave)
        except Error:  # The page moved on, and the new one gets the same time.
            await self.page.wait_for_load_state("domcontentloaded")
            await self._load()
            await asyncio.sleep(plan.autosave)
        if not await self.traffic.quiet(plan.timeout):
            raise Inconclusive(
                f"Tab {self.name} was still waiting for the site after {plan.timeout:g} s, so its "
                "autosave may not have landed. Try a longer timeout."
            )
        self.note_late_move()

    def _note_move(self, url: str, *, late: bool) -> None:
        source, self._settled_at = self._settled_at, url
        old, new = urlsplit(source), urlsplit(url)
        moved = (old.netloc, old.path.rstrip("/")) != (new.netloc, new.path.rstrip("/"))
        # A response's URL has no fragment, so only a later look can miss a workspace in one.
        lost = self.workspace in source and self.workspace not in url and (late or not old.fragment)
        if not late and old.fragment and not new.fragment:
            self._settled_at = f"{url}#{old.fragment}"
        if moved or lost or (late and old.query != new.query):
            self.redirects.append(Redirect(self.name, address(source), address(url), late))

    async def _check_selector(self) -> None:
        try:
            await self._field.count()
        except Error:
            if self.page.is_closed():
                raise
            raise InvalidInput(
                f"{self._plan.field!r} is not a selector. Give one such as '#prompt'."
            ) from None

    async def _check_page(self) -> None:
        if self.traffic.status >= 400:
            raise Inconclusive(
                f"Tab {self.name} got HTTP {self.traffic.status} from {address(self.page.url)!r}. "
                "Check the address, and that the profile is signed in."
            )
        await self._check_field()

    async def _check_field(self) -> None:
        await self._check_signed_in()
        with suppress(PlaywrightTimeout):
            await self._field.first.wait_for(state="attached")
        # A page that draws itself late may have drawn a sign-in form.
        await self._check_signed_in()
        if (count := await self._field.count()) != 1:
            raise Inconclusive(
                f"Tab {self.name} has {count or 'no'} elements that match {self._plan.field!r} at "
                f"{address(self.page.url)!r}, and the probe needs one. Check the selector, and "
                "that the profile is signed in."
            )

    async def _check_signed_in(self) -> None:
        if self._plan.known_signed_in:
            return
        sign = await self.run(scripts.SIGN_OF_SIGN_IN)
        if not sign and _SIGN_IN_PATH.search(urlsplit(self.page.url).path):
            sign = "that is the address of a sign-in page"
        if sign:
            raise Inconclusive(
                f"Tab {self.name} looks signed out at {address(self.page.url)!r}: {sign}. "
                "Sign the profile in and probe again."
            )

    @contextmanager
    def _step(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (Error, TimeoutError) as error:
            # Playwright's messages quote whole URLs and the text being filled in.
            if isinstance(error, PlaywrightTimeout | TimeoutError):
                cause = f"it took more than {self._plan.timeout:g} s"
            elif code := re.search(r"net::ERR_\w+", error.message):
                cause = code[0]
            elif self.page.is_closed():
                cause = "it was closed"
            elif name := re.search(r"\b[A-Z][a-z]+Error(?=:)", error.message):
                cause = f"a script in the page raised {name[0]}"
            else:
                known = (said for part, said in _CAUSES.items() if part in error.message)
                cause = next(known, "the page changed or refused")
            raise Inconclusive(f"Tab {self.name} could not {doing}: {cause}.") from None
