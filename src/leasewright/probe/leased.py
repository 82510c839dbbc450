"""Both probes, run on a stored profile under its lease."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from playwright.async_api import Page

from leasewright.client.client import AsyncClient, Client
from leasewright.errors import InvalidInput
from leasewright.lease.alone import hold
from leasewright.lease.held import Held
from leasewright.model import routes
from leasewright.model.values import check_name, check_seconds
from leasewright.probe import page as experiment
from leasewright.probe.flow import FlowProbe
from leasewright.probe.flow_report import FlowReport
from leasewright.probe.report import PageReport
from leasewright.probe.signs import Judge
from leasewright.probe.stage import Stage
from leasewright.tasks.app import App, Registry, registry_of
from leasewright.tasks.spec import task_name
from leasewright.worker.locks import Locks
from leasewright.worker.readiness import CHECK_TIMEOUT, NotReady, Readiness

LEASE_WAIT = 60.0


async def probe_page(
    client: Client | AsyncClient,
    url: str,
    field: str,
    *,
    profile: str,
    app: App | None = None,
    autosave: float = 2.0,
    timeout: float = 30.0,
    lease_wait: float = LEASE_WAIT,
    headless: bool = True,
) -> PageReport:
    """Find out whether input in the `field` selector stays in its tab, submitting nothing.

    Each tab gets its own value for `{workspace}` in the URL. `autosave` must be longer than the
    site's debounce, and `timeout` bounds each step. With `app`, its check says whether the profile
    is signed in, and its login hook signs it in.
    """
    experiment.validate(url, field, autosave, timeout)
    registry = Registry() if app is None else registry_of(app)
    async with _holding(client, profile, registry, lease_wait, headless) as (held, readiness):
        hook = registry.checks.find(readiness.profile.tags)
        if registry.logins.find(readiness.profile.tags):
            with contextlib.suppress(NotReady):  # The check below puts it in the report.
                await readiness.browser()
        context = (await held.browser.open()).context

        async def check(page: Page) -> bool:
            assert hook
            offered = {"page": page, "request": context.request, "profile": readiness.profile}
            async with asyncio.timeout(CHECK_TIMEOUT):
                return bool(await hook.function(**{name: offered[name] for name in hook.wants}))

        return await experiment.probe_page(
            context, url, field, autosave=autosave, timeout=timeout, check=check if hook else None
        )


async def probe_flow(
    client: Client | AsyncClient,
    app: App,
    task: Any,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    *,
    profile: str,
    submit: bool = False,
    judge: Judge | None = None,
    lease_wait: float = LEASE_WAIT,
    headless: bool = True,
) -> FlowReport:
    """Find the narrowest lock under which two jobs of a flow each keep their own input.

    It makes real submissions, so without `submit=True` it only raises an error that says how many.
    `judge` takes an `Outcome` and returns whether it belongs to its `args`. Without one, the probe
    compares receipts, results and artifacts with those of each job run alone.
    """
    registry = registry_of(app)
    probe = FlowProbe(registry.find(task_name(task)), first, second, judge)
    if submit is not True:
        raise InvalidInput(f"{probe.warning(profile)} To go ahead, pass submit=True.")
    async with _holding(client, profile, registry, lease_wait, headless) as (held, readiness):
        stage = Stage(held, readiness, probe.spec, probe.args)
        try:
            return await probe.run(stage)
        finally:
            if held.trust.holds:
                await stage.settle()


@contextlib.asynccontextmanager
async def _holding(
    client: Client | AsyncClient, profile: str, registry: Registry, wait: float, headless: bool
) -> AsyncIterator[tuple[Held, Readiness]]:
    route = routes.route(routes.PROFILE, check_name("profile", profile))
    wait = check_seconds("The wait for the lease", wait)
    blocking = client._blocking if isinstance(client, AsyncClient) else client
    backend = await asyncio.to_thread(blocking._connection.backend)
    async with hold(backend, route, "probe", gated=True, timeout=wait, headless=headless) as held:
        readiness = Readiness(held, registry, Locks(held.writer, 0), lambda: None, lambda _: None)
        try:
            yield held, readiness
        finally:
            await readiness.stop()
