"""Read a submission's receipt from a redirect, a network response or an element.

    async def submit(self, page):
        return await receipts.from_redirect(page, page.get_by_text("Generate"), "**/renders/*")

In a plain `def` they need no `await`. The `action` is a locator to click or a function to call. It
runs once, after the helper has begun to listen. No match, or more than one, raises `ReceiptError`,
which leaves the job in doubt.

A locator that gives nothing to click raises Playwright's error. If `submit` has awaited nothing
else, the job is then not in doubt, and spends an attempt.

A URL pattern is a glob or a compiled regular expression. In a glob, `*` stops at a slash, `**` does
not, and `{a,b}` is either word; the query may be left out, and so may the origin if the glob starts
with a slash. `timeout` is in seconds. It bounds the wait for the locator, and then, from the end of
the action, the wait for the receipt.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urljoin

from leasewright.browser.lookout import is_sign_in_address
from leasewright.errors import Busy, InvalidInput, OutOfCredit, ReceiptError
from leasewright.model import causes
from leasewright.model.url_patterns import READS, REDIRECTS, Pattern, address, matched_part, shown
from leasewright.tasks import missing_button
from leasewright.tasks.blocking import also_blocking

if TYPE_CHECKING:
    from playwright.async_api import Frame, Locator, Page, Request, Response

    _Action: TypeAlias = Locator | Callable[[], Awaitable[object]]

__all__ = ["from_element", "from_redirect", "from_response"]

# The lock is still held while we listen for a second match, so this stays short.
_SECOND_MATCH_SECONDS = 0.1
_POLL_SECONDS = 0.02
_RENEWAL_SECONDS = 5

_FIND_MARKED = r"""(elements, {marker, attribute, wholePage}) => {
    const escaped = marker.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
    const word = String.raw`[\p{L}\p{N}_\-]`;
    const whole = new RegExp(`(?<!${word})${escaped}(?!${word}|\\.\\d)`, "u");
    const shows = e => e.getClientRects().length > 0 && !e.isContentEditable
        && !e.matches("textarea") && whole.test(e.innerText ?? "");
    const innermost = e => {
        const inner = [...e.children].filter(shows);
        return inner.length ? inner.flatMap(innermost) : [e];
    };
    const marked = wholePage
        ? elements.filter(shows).flatMap(innermost)
        : elements.filter(e => shows(e) || [...e.attributes].some(a => whole.test(a.value)));
    return marked.map(e => {
        if (!attribute) return [(e.innerText ?? "").trim()];
        const selector = `[${CSS.escape(attribute)}]`;
        const inside = e.matches(selector) ? [e] : [...e.querySelectorAll(selector)];
        const holders = inside.length ? inside : [e.closest(selector)].filter(Boolean);
        const isUrl = ["href", "src"].includes(attribute);
        const read = h => (isUrl && h[attribute]) || h.getAttribute(attribute);
        return [...new Set(holders.map(read))];
    });
}"""


# The helpers that may have submitted in this phase. After one, a refusal does not say that the site
# took nothing. The worker gives each phase a new list, which the tasks that it starts share.
used: ContextVar[list[Page]] = ContextVar("used")


class _Busy(Busy, ReceiptError):
    """After the receipt it is no more than a `ReceiptError`, and so is the next."""


class _OutOfCredit(OutOfCredit, ReceiptError):
    pass


class _Unauthorized(ReceiptError):
    pass


_UNAUTHORIZED = 401
_REFUSALS: dict[int, Callable[[str], Exception]] = {402: _OutOfCredit, 429: _Busy}


@also_blocking
async def from_redirect(
    page: Page, action: _Action, pattern: Pattern, *, timeout: float = 30
) -> str:
    """Return the URL that the action takes the page to, or the pattern's first group.

    The address that the page already had is no receipt, and nor is one that gives an HTTP error.
    """
    from playwright.async_api import Error

    await _wait_for_button(action, timeout)
    used.get([]).append(page)
    before = matched_part(pattern, page.url)
    found: dict[str, str] = {}
    statuses: dict[str, int] = {}

    def on_response(response: Response) -> None:
        if response.request.is_navigation_request():
            statuses[response.url] = response.status

    def on_navigation(frame: Frame) -> None:
        part = matched_part(pattern, frame.url)
        # A sign-in page names the page that was asked for, as in /login?next=/posts/new.
        if is_sign_in_address(frame.url) and matched_part(pattern, address(frame.url)) is None:
            return
        if frame is page.main_frame and part is not None and part != before:
            found.setdefault(part, frame.url)

    with _listening(page, framenavigated=on_navigation, response=on_response):
        await _perform(action)
        if not await _until(page, lambda: bool(found), timeout):
            stale = "" if before is None else " The address it had before does not count."
            raise ReceiptError(
                f"No receipt: the page went to no new address like {shown(pattern)} "
                f"{_wait_ended(page, timeout)}. It is at {address(page.url)}.{stale}"
            )
        # A script in the new page may move it on. One that loads slowly has still given a receipt.
        with suppress(Error):
            await page.wait_for_load_state("domcontentloaded", timeout=min(timeout, 5) * 1000 + 1)
        await asyncio.sleep(_SECOND_MATCH_SECONDS)
    if len(found) > 1:
        raise ReceiptError(
            f"No receipt: the page went to {len(found)} addresses like {shown(pattern)} "
            f"({', '.join(map(address, found.values()))}). Narrow the pattern."
        )
    [(part, url)] = found.items()
    if (status := statuses.get(url.partition("#")[0], 200)) >= 400:
        raise ReceiptError(f"No receipt: {address(url)} answered with HTTP {status}.")
    return part if isinstance(pattern, re.Pattern) and pattern.groups else url


@also_blocking
async def from_response(
    page: Page,
    action: _Action,
    url: Pattern,
    *,
    field: str | None = None,
    method: str | None = None,
    status: int | None = None,
    timeout: float = 30,
) -> Any:
    """Return the JSON answer to the one request like `url` that the action makes.

    `field` picks a value from it, such as "event_id" or "data.jobs.0.id". `method` leaves out
    other requests to the same address. The browser hands over a body only if the page reads it.

    Where the answer is no JSON, give the `status` that means success, such as 303. The receipt is
    then the address that the answer redirects to, or else its own.

    If the request writes, the status 429 raises `Busy`, and 402 raises `OutOfCredit`.
    """
    await _wait_for_button(action, timeout)
    (helpers := used.get([])).append(page)
    answers: list[asyncio.Task[Any]] = []

    def on_request(request: Request) -> None:
        wanted = request.method == method.upper() if method else request.method != "OPTIONS"
        if wanted and not request.redirected_from and matched_part(url, request.url) is not None:
            # Read at once: the browser drops the body when the page moves on.
            answers.append(asyncio.create_task(_answer(request, status)))

    try:
        with _listening(page, request=on_request):
            await _perform(action)
            if not await _until(page, lambda: any(a.done() for a in answers), timeout):
                what = "read no answer to its request" if answers else "sent no request"
                raise ReceiptError(
                    f"No receipt: the page {what} like {shown(url)} {_wait_ended(page, timeout)}."
                )
            # After a 401 the page may renew its token, and send the request again.
            patience = min(timeout, _RENEWAL_SECONDS)
            if _was_unauthorized(answers[0]) and await _until(
                page, lambda: len(answers) > 1, patience
            ):
                del answers[0]
                await _until(page, answers[0].done, timeout)
            await asyncio.sleep(_SECOND_MATCH_SECONDS)
        if len(answers) > 1:
            raise ReceiptError(
                f"No receipt: the page sent {len(answers)} requests like {shown(url)}. "
                "Narrow the pattern, or name the method."
            )
        if not answers[0].done():
            raise ReceiptError(f"No receipt: the page read no answer {_wait_ended(page, timeout)}.")
        if isinstance(answers[0].exception(), Busy | OutOfCredit):
            helpers.pop()
            if helpers:
                raise ReceiptError(f"No receipt: {answers[0].exception()}.")
        return _pick(answers[0].result(), field, url)
    finally:
        for answer in answers:
            answer.cancel()
        await asyncio.gather(*answers, return_exceptions=True)


@also_blocking
async def from_element(
    within: Page | Locator,
    marker: str,
    *,
    action: _Action | None = None,
    attribute: str | None = None,
    timeout: float = 30,
) -> str:
    """Return the text, or an attribute, of the one element that carries the job's marker.

    Given a locator, such as the rows of a history, it looks at the text and attributes of those
    elements. Given a page, it takes the innermost element that shows the marker. The marker must
    stand whole, so "job-1" is not found in "job-12". `attribute` may be on the element, inside it
    or around it; "href" and "src" give a full URL. What was there before `action` is no receipt.
    """
    from playwright.async_api import Error, Page

    if not marker.strip():
        raise InvalidInput("The marker is empty. Pass text that only this job has: job.workspace.")
    page = within if isinstance(within, Page) else within.page
    candidates = page.locator("body") if isinstance(within, Page) else within
    query = {"marker": marker, "attribute": attribute, "wholePage": within is page}

    async def marked() -> list[list[str]] | None:
        try:
            values: list[list[str]] = await candidates.evaluate_all(_FIND_MARKED, query)
        except Error as error:
            if page.is_closed() or "navigat" in error.message:
                return None
            raise
        return values

    await _wait_for_button(action, timeout)
    used.get([]).append(page)
    before = await marked() if action is not None else []
    if action is not None:
        await _perform(action)
    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout
    while not (found := await marked()) or found == before:
        if clock() >= deadline or page.is_closed():
            raise ReceiptError(
                f"No receipt: no {'new ' if before else ''}element at {address(page.url)} "
                f"carried the job's marker {_wait_ended(page, timeout)}."
            )
        await asyncio.sleep(_POLL_SECONDS)
    await asyncio.sleep(_SECOND_MATCH_SECONDS)
    if (count := max(len(found), len(await marked() or []))) > 1:
        raise ReceiptError(
            f"No receipt: {count} elements at {address(page.url)} carry the job's marker. "
            "Narrow the locator, and check that the site did not take the job twice."
        )
    values = [value for value in found[0] if value]
    if len(values) != 1:
        raise ReceiptError(
            f"No receipt: the element with the job's marker has {len(values)} values for "
            f"{attribute or 'its text'}, not one. Narrow the locator, or name another attribute."
        )
    return values[0]


async def _wait_for_button(action: _Action | None, timeout: float) -> None:
    """Wait apart from the click, because a click that times out may still have clicked."""
    from playwright.async_api import Locator, TimeoutError, expect

    if not isinstance(action, Locator):
        return
    timeout = min(timeout, missing_button.longest_wait.get())
    selector = missing_button.selector_of(action)
    button = f"the locator {selector}"
    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout
    with missing_button.waiting_for(button):
        try:
            await action.wait_for(timeout=timeout * 1000 + 1)
            await expect(action).to_be_enabled(timeout=max(deadline - clock(), 0) * 1000 + 1)
            return
        except (TimeoutError, AssertionError) as waited:
            # Only Playwright's message spells it as the user wrote it.
            selector = causes.selector(str(waited)) or f"locator({selector})"
        # Asked again, since a short timeout can end before Playwright has looked.
        if (count := await action.count()) != 1:
            problem = f"matched {count} elements" if count else "matched nothing"
        elif not await action.is_visible():
            problem = "was hidden"
        elif not await action.is_enabled():
            problem = "was disabled"
        else:
            return
        where = address(action.page.url)
        error = TimeoutError(f"No click: after {timeout:g} s, {selector} {problem} at {where}.")
        vars(error)["selector"] = selector
        raise error


async def _perform(action: _Action) -> None:
    if callable(action):
        await action()
    elif hasattr(action, "click"):
        await action.click()
    else:
        raise InvalidInput(
            f"The action must be a locator or a function, not {type(action).__name__}. "
            "Pass page.locator(...) or lambda: page.click(...)."
        )


@contextmanager
def _listening(page: Any, **listeners: Callable[[Any], None]) -> Iterator[None]:
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        yield
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)


async def _until(page: Page, condition: Callable[[], bool], timeout: float) -> bool:
    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout
    while not condition():
        if clock() >= deadline or page.is_closed():
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True


def _was_unauthorized(answer: asyncio.Task[Any]) -> bool:
    return answer.done() and isinstance(answer.exception(), _Unauthorized)


async def _answer(request: Request, status: int | None) -> Any:
    from playwright.async_api import Error

    subject = f"No receipt: the answer from {address(request.url)}"
    try:
        response = await request.response()
        if response and response.status == status:
            if is_sign_in_address(
                to := urljoin(response.url, response.headers.get("location", ""))
            ):
                raise ReceiptError(f"{subject} leads to a sign-in page.")
            return to
        while response and response.status in REDIRECTS and "location" in response.headers:
            # The next request is announced a moment after this answer. The caller has a timeout.
            if following := response.request.redirected_to:
                response = await following.response()
            else:
                await asyncio.sleep(_POLL_SECONDS)
        if response is None:
            raise ReceiptError(f"{subject} never came, because the request failed.")
        # After a redirect that turned the request into a read, the site may well have taken it.
        if response.request.method not in READS and response.status in _REFUSALS:
            said = f"{address(request.url)} answered HTTP {response.status}"
            wait = response.headers.get("retry-after", "").strip()
            raise _REFUSALS[response.status](wait if wait.isdecimal() else said)
        if not response.ok:
            unsent = response.status == _UNAUTHORIZED and response.request is request
            raise (_Unauthorized if unsent else ReceiptError)(
                f"{subject} is HTTP {response.status}."
            )
        if status is not None:
            raise ReceiptError(f"{subject} does not have the status {status}.")
        return await response.json()
    except ValueError:
        raise ReceiptError(f"{subject} is not JSON.") from None
    except Error:
        raise ReceiptError(
            f"{subject} was gone before it could be read. If the page moves on, use from_redirect."
        ) from None


def _pick(value: Any, field: str | None, url: Pattern) -> Any:
    for key in field.split(".") if field else ():
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    if value is False or value in (None, "", [], {}):
        raise ReceiptError(
            f"No receipt: the answer to {shown(url)} has no value"
            + (f" at {field!r}." if field else ".")
        )
    return value


def _wait_ended(page: Page, timeout: float) -> str:
    return "before its tab closed" if page.is_closed() else f"within {timeout:g} s"
