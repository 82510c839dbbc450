"""`ActiveLease`: one lease in this process's hands."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Iterable
from functools import cached_property, partial

from leasewright.browser.bounded import to_the_end
from leasewright.errors import LeaseLost, LeasewrightError
from leasewright.lease.asker import Asker
from leasewright.lease.heartbeat import Heartbeat
from leasewright.lease.profile_browser import BrowserResources, ProfileBrowser
from leasewright.lease.vault import Vault
from leasewright.lease.writer import FencedWriter
from leasewright.model import gate
from leasewright.model.masking import Mask
from leasewright.model.money import Cost
from leasewright.model.secrets import redact
from leasewright.model.values import clip
from leasewright.store.leases import leases
from leasewright.store.money import charges
from leasewright.store.profiles import health
from leasewright.store.runs import runs
from leasewright.store.runs.admission import Obstacle
from leasewright.tasks.job import Job, Profile

log = logging.getLogger("leasewright.lease")


class ActiveLease:
    def __init__(
        self,
        grant: leases.Grant,
        writer: FencedWriter,
        heartbeat: Heartbeat,
        resources: BrowserResources,
    ) -> None:
        self.lease = grant.lease
        self.profile = grant.profile
        """As last read."""
        self.revision = grant.profile.revision
        """Of the settings that this lease's browsers are launched with."""
        self.settle_until = grant.settle_until
        self.writer = writer
        self.validity = writer.validity
        self.resources = resources
        self.vault = Vault(resources.backend, writer)
        self.secret_arguments: dict[int, list[str]] = {}
        """Of each running job, all the text in the arguments that have a secret in them."""
        self.job_masks: dict[int, Mask] = {}
        """Of each running job, the secrets that it was given."""
        self._launch = grant.launch
        self._heartbeat = heartbeat
        self._releasing: asyncio.Task[None] | None = None

    @cached_property
    def browser(self) -> ProfileBrowser:
        guard_driver = partial(self._heartbeat.guard_drivers, self.validity)
        return ProfileBrowser(
            self.resources, self.writer, self._launch, self._heartbeat.timing.renew, guard_driver
        )

    @property
    def for_user_code(self) -> Profile:
        return Asker(self).profile

    async def load_secrets(self) -> None:
        """It costs nothing unless the profile, as last read, has newer ones."""
        if self.profile.secrets_revision > self.vault.revision:
            await self.vault.refresh()

    async def approve(self) -> None:
        self.browser.note_login()
        await self.writer.write(health.approve, self.browser.signed_in or None)

    async def admit_unstored(
        self, task: str, job: Job, paced: bool, cost: Cost | None
    ) -> Obstacle | None:
        """For the probe: count a submission, or return why it must not be made now."""
        facts = task, job.id, job.workspace, paced, cost
        return await self.writer.write(runs.admit_unstored, self.revision, *facts)

    async def void_unstored(self, job: Job) -> None:
        await self.writer.write(charges.void, [job.id])

    @property
    def mask(self) -> Mask:
        """Tabs share a site, so one job's page may show what another was given."""
        return Mask(self.vault.mask, *self.job_masks.copy().values())

    def known_values(self) -> Iterable[str]:
        """Cookies and the like, which are masked only as they are, and only if they are long."""
        return itertools.chain(self.browser.secrets(), *self.secret_arguments.copy().values())

    def redact(self, text: str) -> str:
        return redact(text, self.known_values(), self.mask.spans(text))

    @property
    def egress_is_due(self) -> bool:
        check_at = gate.egress_check_at(self.profile)
        return check_at is not None and check_at <= self.lease.now()

    async def wait_to_start(self, until: float) -> None:
        """Wait out an obstacle. Meanwhile the proxy may fall due for a check, which is one too."""
        await asyncio.sleep(until - self.lease.now())
        if self.egress_is_due:
            await self.check_egress()

    async def check_egress(self) -> str | None:
        """Try the proxy, ask for the exit region, and store both. Returns the error, if any."""
        if not (self._launch.proxy_sealed or self._launch.region_url_sealed):
            return None
        from leasewright.browser.egress_check import check_proxy, exit_region

        error = region = None
        try:
            proxy = self.browser.proxy
            url = self.resources.backend.unseal(self._launch.region_url_sealed, "region_url")
            error = await check_proxy(proxy) if proxy else None
            if url and error is None:
                region = await exit_region(url, proxy)
        except LeasewrightError as failure:
            error = clip(self.redact(str(failure)))
        self.profile = await self.writer.write(health.record_egress, self.revision, error, region)
        return error

    async def release(self, why: str) -> None:
        """Close the browser, save the login and free the account, even if cancelled meanwhile."""
        if self._releasing is None:
            self._releasing = asyncio.create_task(self._release(why))
        try:
            await to_the_end(self._releasing)
        except asyncio.CancelledError:
            self._releasing.result()  # Its error comes before the cancellation.
            raise

    async def _release(self, why: str) -> None:
        try:
            with contextlib.suppress(LeaseLost):
                await self.browser.close()
            lost = not self.validity.holds
            if lost:
                log.warning("%s", self.validity.error())
            # Tried even when lost: if nobody has taken over yet, this spares them the wait.
            with contextlib.suppress(LeaseLost):
                await self.writer.submit(leases.release, leases.Release(why, lost))
        finally:
            self._heartbeat.remove(self.validity)
