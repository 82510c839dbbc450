"""What a caller of `lease` asks for."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, NamedTuple, Self

from leasewright.errors import InvalidInput
from leasewright.model import routes
from leasewright.model.values import check_line, check_name, check_seconds

if TYPE_CHECKING:
    from leasewright.browser.chromium.launch import Browser
    from leasewright.lease.active_lease import ActiveLease


class LeaseRequest(NamedTuple):
    route: str
    region: str | None
    timeout: float | None
    headless: bool
    sign_in: Callable[[ActiveLease], AbstractAsyncContextManager[Browser]] | None = None
    """Gives the browser once an app's check has passed."""

    @classmethod
    def check(
        cls,
        profile: str | None,
        account: str | None,
        tag: str | None,
        region: str | None,
        timeout: float | None,
        headless: bool,
    ) -> Self:
        match profile, account, tag:
            case name, None, None if name is not None:
                kind = routes.PROFILE
            case None, name, None if name is not None:
                kind = routes.ACCOUNT
            case None, None, name if name is not None:
                kind = routes.TAG
            case _:
                raise InvalidInput("A lease needs exactly one of a profile, an account or a tag.")
        return cls(
            routes.route(kind, check_name(kind, name)),
            None if region is None else check_line("region", region),
            None if timeout is None else check_seconds("The timeout", timeout),
            headless,
        )
