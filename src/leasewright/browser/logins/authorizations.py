"""The `Authorization` header that a profile's pages last sent to each origin.

Only what a page's script set is seen. The browser adds its own answer to a Basic, Digest or NTLM
challenge later, and so do we a profile's extra headers.
"""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Callable, Container, Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote

from leasewright.browser.lookout import site_of
from leasewright.model.origins import origin_of

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Page, Request, Response

UNAUTHORIZED = 401
MOST_ORIGINS = 50
_WELL_FORMED = re.compile(r"[!-~][ -~]{0,16383}")
_FOR_ONE_REQUEST = re.compile(
    r"(?i)^(?:aws|digest|dpop|hawk|negotiate|ntlm|sharedkey\w*|signature|\S*hmac\S*) "
    r"|[ ,_](?:signature|nonce)="
)
# What a page sends when it has no token yet.
_NO_TOKEN = re.compile(r"(?i)(?:(?:bearer|token|jwt)\s*)?(?:null|undefined)?")
_MOST_UNANSWERED = 100
_MOST_MASKED = 200


def is_reusable(header: str) -> bool:
    """Whether it can be good for another request than the one that it came with."""
    useless = _FOR_ONE_REQUEST.search(header) or _NO_TOKEN.fullmatch(header)
    return bool(_WELL_FORMED.fullmatch(header)) and not useless


def token_in(header: str) -> str:
    return header.rpartition(" ")[2]


class Authorizations:
    """A header counts from when it is sent, and is taken back if that request is refused.

    Other threads may read it, and call `forget`.
    """

    def __init__(self) -> None:
        self.on_first: Callable[[], None] = lambda: None
        """It is called when there first is something to mask."""
        self._kept: OrderedDict[str, str] = OrderedDict()
        self._unanswered: dict[Request, tuple[str, str]] = {}
        self._inherited: set[str] = set()
        self._masked: dict[str, set[str]] = {}

    def latest(self) -> dict[str, str]:
        """By origin."""
        return {**self._kept.copy(), **dict(self._unanswered.copy().values())}

    def secrets(self) -> set[str]:
        """Recent ones too, since a token that was replaced may still be good."""
        spelled = map(_spellings, self.latest().values())
        return set().union(*self._masked.copy().values(), *spelled)

    def replace(self, headers: Mapping[str, str]) -> None:
        self._kept, self._unanswered, self._inherited = OrderedDict(headers), {}, set()
        for header in headers.values():
            self._mask(header)

    def forget(self, header: str) -> None:
        for origin, kept in self._kept.copy().items():
            if kept == header:
                self._kept.pop(origin, None)
        for request, (_, sent) in self._unanswered.copy().items():
            if sent == header:
                self._unanswered.pop(request, None)

    def expect_another_user(self) -> None:
        """Once one of the present headers is replaced, the others may be the last user's."""
        self._inherited = set(self._kept)

    def watch(self, context: BrowserContext, only: Container[Page] | None) -> None:
        """These events come anyway, with the headers, so the browser is asked nothing."""
        context.on("request", lambda request: self._on_request(request, only))
        context.on("response", self._on_response)
        context.on("requestfailed", self._on_failure)

    def _on_request(self, request: Request, only: Container[Page] | None) -> None:
        # A redirect is the site's choice of an address, and not the page's.
        if request.resource_type not in ("xhr", "fetch") or request.redirected_from:
            return
        header = request.headers.get("authorization")
        if not header or (origin := origin_of(request.url)) is None:
            return
        if header == self._kept.get(origin) and not self._unanswered:
            self._kept.move_to_end(origin)
        elif is_reusable(header) and _speaks_for_the_profile(request, only):
            self._mask(header)
            self._unanswered[request] = origin, header
            if len(self._unanswered) > _MOST_UNANSWERED:
                self._keep(next(iter(self._unanswered)))

    def _on_response(self, response: Response) -> None:
        if self._unanswered:
            self._end(response.request, refused=response.status == UNAUTHORIZED)

    def _on_failure(self, request: Request) -> None:
        # That is how it ends if a route or the origin's CORS policy did not let it out.
        self._end(request, refused=request.failure == "net::ERR_FAILED")

    def _end(self, request: Request, *, refused: bool) -> None:
        if refused:
            self._unanswered.pop(request, None)
        else:
            self._keep(request)

    def _keep(self, request: Request) -> None:
        unanswered = self._unanswered.copy()
        if request not in unanswered:
            return
        origin, header = unanswered[request]
        self._inherited.discard(origin)
        if self._kept.get(origin, header) != header:
            while self._inherited:
                self._kept.pop(self._inherited.pop(), None)
        self._kept[origin] = header
        self._kept.move_to_end(origin)
        if len(self._kept) > MOST_ORIGINS:
            self._kept.popitem(last=False)
        # A slow answer to an earlier request must not bring its header back.
        for earlier, (its_origin, _) in unanswered.items():
            if its_origin == origin:
                self._unanswered.pop(earlier, None)
            if earlier is request:
                break

    def _mask(self, header: str) -> None:
        if not self._masked:
            self.on_first()
        if header not in self._masked:
            self._masked[header] = _spellings(header)
            if len(self._masked) > _MOST_MASKED:
                del self._masked[next(iter(self._masked))]


def _spellings(header: str) -> set[str]:
    token = token_in(header)
    return {header, token, quote(token, safe=""), *re.findall(r'"([^"]+)"', header)}


def _speaks_for_the_profile(request: Request, only: Container[Page] | None) -> bool:
    """Another site's frame has a say about its own site alone."""
    from playwright.async_api import Error

    try:
        frame = request.frame
    except Error:
        return only is None  # It is a service worker's.
    if only is not None and frame.page not in only:
        return False
    # A blank frame has no origin in its URL, and is of its parent's site.
    while frame.parent_frame and frame.url.startswith("about:"):
        frame = frame.parent_frame
    site = site_of(frame.url.removeprefix("blob:"))
    return frame.parent_frame is None or site in (site_of(frame.page.url), site_of(request.url))
