"""Both probes, run on a stored profile under its lease."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from playwright.async_api import Page

from leasewright.client.client import AsyncClient, Client, backend_of
from leasewright.errors import InvalidInput, with_hint
from leasewright.lease.standalone import hold_profile
from leasewright.model.job_options import task_name
from leasewright.model.values import check_name, check_seconds, quoted
from leasewright.probe import page as experiment
from leasewright.probe.flow import FlowProbe
from leasewright.probe.flow_report import FlowReport
from leasewright.probe.order_runner import OrderRunner
from leasewright.probe.report import PageReport
from leasewright.probe.tab import Inconclusive
from leasewright.probe.verifiers import Judge
from leasewright.tasks.app import App, Registry, registry_of
from leasewright.worker.checking import readiness_of
from leasewright.worker.execution.readiness import NotReady, Readiness
from leasewright.worker.foreground.prices import describe_prices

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
    is signed in, and as whom, and its login hook signs it in.
    """
    experiment.validate(url, field, autosave, timeout)
    registry = Registry() if app is None else registry_of(app)
    async with _holding(client, profile, registry, lease_wait, headless) as readiness:
        held = readiness.held
        hook = registry.checks.find(held.for_user_code.tags)
        if hook is None and (expected := held.profile.set_identity):
            raise InvalidInput(
                f"Profile {profile} must be signed in as {quoted(expected)}, and the probe has no "
                "check to tell who is. Give it an app whose check returns the user's name, with "
                "--app FILE."
            )
        if registry.logins.find(held.for_user_code.tags):
            with contextlib.suppress(NotReady):  # The check below puts it in the report.
                await readiness.browser()
        browser = await held.browser.open()
        context = browser.context

        async def check(_: Page) -> bool:
            assert hook
            try:
                signed_in = await readiness.signed_in(hook)
            except NotReady as cause:
                raise Inconclusive(f"The profile is not ready: {cause}") from None
            why, hint = held.browser.signed_out("The check says that the profile is signed out")
            if not signed_in and hint:
                raise Inconclusive(with_hint(why, hint))
            return signed_in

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

    It makes real submissions, so without `submit=True` it only raises an error that says how many,
    and what they cost. `judge` takes an `Outcome` and returns whether it belongs to its `args`.
    Without one, the probe compares receipts, results and artifacts with those of each job alone.

    Each job runs several times, and `{workspace}` in the text of an argument becomes that run's
    workspace. Put it in any name that the site takes only once.
    """
    registry = registry_of(app)
    probe = FlowProbe(registry.find(task_name(task)), first, second, judge)
    if submit is not True:
        raise InvalidInput(probe.warning(profile, "To go ahead, pass submit=True."))
    async with _holding(client, profile, registry, lease_wait, headless) as readiness:
        await asyncio.to_thread(describe_prices, readiness.held.resources.backend.db, registry)
        runner = OrderRunner(readiness, probe.spec, probe.templates)
        try:
            return await probe.run(runner)
        finally:
            if readiness.held.validity.holds:
                await runner.settle()


@contextlib.asynccontextmanager
async def _holding(
    client: Client | AsyncClient, profile: str, registry: Registry, wait: float, headless: bool
) -> AsyncIterator[Readiness]:
    check_name("profile", profile)
    wait = check_seconds("The wait for the lease", wait)
    backend = await asyncio.to_thread(backend_of, client)
    holding = hold_profile(backend, profile, "probe", gated=True, timeout=wait, headless=headless)
    async with holding as held, readiness_of(held, registry) as readiness:
        yield readiness
