"""The control room, with jobs to do, an account that runs dry, and one that needs a person."""

import time
from pathlib import Path

from rich.console import Console

from leasewright.demo.environment import DemoEnvironment, set_stage
from leasewright.demo.site import PASSWORD
from leasewright.demo.tasks import PRICE, make_app
from leasewright.model.records import BlockReason, State
from leasewright.web.server import Server

BUSY, SIGNED_OUT = "studio", "guest"

_ORDER_EVERY = 1.0
# So that a demo that is left running does not fill the disk.
_MOST_ORDERS = 2_000
# Long enough for a visitor to see the jobs that wait for credit.
_DRY_SECONDS = 20
_RENDERS_BOUGHT = 100


def serve(folder: Path, console: Console, jobs: int, render_seconds: float, port: int) -> None:
    """Run until interrupted."""
    with (
        set_stage(folder, render_seconds) as environment,
        Server(environment.client, port=port, app=make_app(environment.site.url)) as server,
    ):
        environment.add_profile(BUSY)
        environment.add_profile(SIGNED_OUT, knows_password=False)
        credits = environment.leave_short(BUSY, jobs)
        for _ in range(jobs):
            environment.order(BUSY)
        waiting = [environment.order(SIGNED_OUT).job for _ in range(2)]
        environment.client.enqueue("balance", profile=BUSY)
        environment.start_workers()
        console.print(f"Open the control room: {server.sign_in_url}", style="bold")
        console.print(
            f"\nProfile {BUSY} is kept at work. A render costs {PRICE} credits, and it has "
            f"{credits}.\n"
            f"Profile {SIGNED_OUT} is signed out, so its jobs are blocked until you help:\n"
            f"in the control room, sign it in at {environment.site.url}/login\n"
            f'with any user name and the password "{PASSWORD}".\n\n'
            f"The store and the logs are in {folder}\nPress Ctrl-C to stop."
        )
        dry_since = None
        while True:
            time.sleep(_ORDER_EVERY)
            environment.ensure_workers_live()
            dry_since = _keep_in_credit(environment, console, dry_since)
            _keep_at_work(environment, jobs)
            if waiting and environment.client.jobs.get(waiting[0]).submitted_at:
                console.print(f"Profile {SIGNED_OUT} is signed in, and its jobs have resumed.")
                waiting.clear()


def _keep_in_credit(
    environment: DemoEnvironment, console: Console, dry_since: float | None
) -> float | None:
    """Return since when the account has been dry, if it still is."""
    if dry_since is None:
        if not environment.is_dry(BUSY):
            return None
        console.print(f"Account {BUSY} has run dry. It will be topped up in {_DRY_SECONDS} s.")
        return time.monotonic()
    if time.monotonic() < dry_since + _DRY_SECONDS:
        return dry_since
    environment.site.top_up(BUSY, credits := _RENDERS_BOUGHT * PRICE)
    console.print(f"Bought {credits:,} credits on the site. Its jobs will go on by themselves.")
    return None


def _keep_at_work(environment: DemoEnvironment, jobs: int) -> None:
    counts = environment.client.jobs.counts(final=False)
    under_way = sum(each.count for each in counts if each.state != State.BLOCKED)
    busy = environment.client.profiles.get(BUSY)
    unpaid = environment.client.jobs.list(reason=BlockReason.OUT_OF_CREDIT, limit=1)
    if busy.ready and not unpaid and under_way < jobs and len(environment.orders) < _MOST_ORDERS:
        environment.order(BUSY)
