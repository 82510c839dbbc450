"""`Held`: one lease in this process's hands."""

import asyncio
import contextlib
import logging
from functools import cached_property

from leasewright.errors import LeaseLost, LeasewrightError
from leasewright.lease.heartbeat import Heartbeat
from leasewright.lease.profile_browser import ProfileBrowser, Workbench
from leasewright.lease.writer import Writer
from leasewright.model.secrets import redact
from leasewright.model.values import clip
from leasewright.store import health, leases

log = logging.getLogger("leasewright.lease")


class Held:
    def __init__(
        self, grant: leases.Grant, writer: Writer, heartbeat: Heartbeat, bench: Workbench
    ) -> None:
        self.lease = grant.lease
        self.profile = grant.profile
        """As last read."""
        self.revision = grant.profile.revision
        """Of the settings that this lease's browsers are launched with."""
        self.settle_until = grant.settle_until
        self.writer = writer
        self.trust = writer.trust
        self.bench = bench
        self._launch = grant.launch
        self._heartbeat = heartbeat
        self._releasing: asyncio.Task[None] | None = None

    @cached_property
    def browser(self) -> ProfileBrowser:
        return ProfileBrowser(self.bench, self.writer, self._launch, self._heartbeat.timing.renew)

    def redact(self, text: str) -> str:
        return redact(text, self.browser.secrets())

    async def check_route(self) -> str | None:
        """Try the proxy, ask for the exit region, and store both. Returns the error, if any."""
        if not (self._launch.proxy_sealed or self._launch.region_url_sealed):
            return None
        from leasewright.browser.route_check import check_proxy, exit_region

        error = region = None
        try:
            proxy = self.browser.proxy
            url = self.bench.backend.unseal(self._launch.region_url_sealed, "region_url")
            error = await check_proxy(proxy) if proxy else None
            if url and error is None:
                region = await exit_region(url, proxy)
        except LeasewrightError as failure:
            error = clip(self.redact(str(failure)))
        self.profile = await self.writer.write(health.record_route, self.revision, error, region)
        return error

    async def release(self, why: str) -> None:
        """Close the browser, save the login and free the account, even if cancelled meanwhile."""
        if self._releasing is None:
            self._releasing = asyncio.create_task(self._release(why))
        cancelled = None
        while not self._releasing.done():
            try:
                await asyncio.wait([self._releasing])
            except asyncio.CancelledError as error:
                cancelled = error
        self._releasing.result()
        if cancelled:
            raise cancelled

    async def _release(self, why: str) -> None:
        try:
            with contextlib.suppress(LeaseLost):
                await self.browser.close()
            lost = not self.trust.holds
            if lost:
                log.warning("%s", self.trust.error())
            # Tried even when lost: if nobody has taken over yet, this spares them the wait.
            with contextlib.suppress(LeaseLost):
                await self.writer.submit(leases.release, leases.Parting(why, lost))
        finally:
            self._heartbeat.remove(self.trust)
