"""The sandbox on the real worker. Most of these tasks need no browser."""

import subprocess
import sys
from pathlib import Path

import pytest

from leasewright import App, Client, Conflict, File, Flow, InvalidInput, NotSubmitted
from leasewright.testing import Sandbox
from leasewright.worker.execution.run import CHECKPOINTS
from tests.support.generation import Generate

FLOW_CHECKPOINTS = [
    each
    for each in CHECKPOINTS
    if each not in ("after_run", "after_recover") and "resubmit" not in each
]


@pytest.fixture
def sandbox(leasewright_sandbox):
    return leasewright_sandbox


@pytest.fixture
def shop():
    """An app whose waits would take hours, with `orders` as its site's record."""
    app = App()
    app.orders, app.recoveries, polls = [], [], []

    @app.task(name="order", poll_every="1h", settle="1h")
    class Order(Flow):
        async def configure(self): ...

        async def enter(self): ...

        async def submit(self, job):
            app.orders.append(job.workspace)
            return f"order {len(app.orders)}"

        async def poll(self):
            polls.append(1)
            return len(polls) > 1

        async def collect(self, receipt):
            return receipt

        async def recover(self, job):
            app.recoveries.append(job.id)
            if job.workspace not in app.orders:
                raise NotSubmitted
            return f"order {app.orders.index(job.workspace) + 1}"

    @app.task
    async def crawl(job, depth: int):
        if depth < 2:
            job.enqueue(crawl, {"depth": depth + 1}, priority=3)
        return depth

    @app.task
    async def read(file: File):
        return file.read_text()

    return app


@pytest.mark.parametrize("checkpoint", FLOW_CHECKPOINTS)
def test_a_crash_at_any_checkpoint_ends_with_one_order(sandbox, shop, checkpoint):
    job = sandbox.run(shop, "order", crash_at=checkpoint)

    assert (job.result, shop.orders) == ("order 1", [job.workspace])
    assert len(shop.recoveries) == (checkpoint in ("after_intent", "after_submit"))
    assert [event.kind for event in sandbox.client.events()].count("lease_lost") == 1
    sandbox.assert_lock_contract(job)


def test_recover_can_be_crashed_too(sandbox, shop):
    job = sandbox.run(shop, "order", crash_at=["after_submit", "after_recover"])
    assert (job.result, len(shop.orders), len(shop.recoveries)) == ("order 1", 1, 2)
    assert [window.receipt for window in sandbox.assert_lock_contract(job)] == [None]


def test_a_crash_that_never_happens_fails_the_test(sandbox, shop):
    with pytest.raises(AssertionError, match="No job reached after_recover"):
        sandbox.run(shop, "order", crash_at="after_recover")
    with pytest.raises(InvalidInput, match="not a checkpoint"):
        sandbox.run(shop, "order", crash_at="submit")
    assert len(sandbox.client.jobs.list()) == 1


def test_run_leaves_other_jobs_and_follow_ups_for_drain(sandbox, shop, tmp_path):
    (tmp_path / "a.txt").write_text("hello")
    sandbox.enqueue("read", {"file": tmp_path / "a.txt"})
    job = sandbox.run(shop, "crawl", {"depth": 0}, crash_at="after_run")

    sandbox.assert_enqueued("read", {"file": Path("a.txt")})
    sandbox.assert_enqueued("crawl", {"depth": 1}, priority=3, parent=job.id)
    sandbox.assert_enqueued("order", count=0)
    for args, fields in [({"depth": 2}, {}), ({"depth": 1}, {"priority": 0})]:
        with pytest.raises(AssertionError, match=r"found 0(.|\n)*crawl \{'depth': 1\}"):
            sandbox.assert_enqueued("crawl", args, **fields)
    with pytest.raises(InvalidInput, match="no field depth"):
        sandbox.assert_enqueued("crawl", depth=1)
    with pytest.raises(Conflict, match="would run too"):
        sandbox.run(shop, "crawl", {"depth": 0})
    assert [job.result for job in sandbox.drain(shop)] == ["hello", 0, 1, 2]


async def test_async_tests_can_use_either_form(sandbox, shop):
    job = await sandbox.run_async(shop, "order")
    (window,) = sandbox.assert_lock_contract(job)
    assert window.phases == ["enter", "submit"]
    assert (window.lock, window.ended_by, window.receipt) == ("create", "receipt", "order 1")
    assert sandbox.run(shop, "order").result == "order 2"


def test_a_job_that_never_ends_fails_the_test_and_is_named(sandbox):
    app = App()

    @app.task
    class Stuck(Flow):
        async def submit(self):
            return "receipt"

        async def poll(self):
            return False

    sandbox.timeout = 0.5
    with pytest.raises(AssertionError, match=r"Not done after 0.5 s.\n  Job 1 \(Stuck\)"):
        sandbox.run(app, Stuck)


def test_no_variable_points_it_at_a_real_store(monkeypatch, tmp_path, shop):
    real = tmp_path / "real"
    monkeypatch.setenv("LEASEWRIGHT_HOME", str(real))
    monkeypatch.setenv("LEASEWRIGHT_DB", f"sqlite:///{real}.db")
    monkeypatch.setenv("LEASEWRIGHT_BLOBS", str(real / "blobs"))
    monkeypatch.setenv("LEASEWRIGHT_KEY", "too short to use")
    (tmp_path / "a.txt").write_text("hello")
    with Sandbox() as sandbox:
        assert sandbox.run(shop, "read", {"file": tmp_path / "a.txt"}).result == "hello"
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]
    assert not Path(sandbox.environment["LEASEWRIGHT_HOME"]).exists()


def test_the_users_own_client_reaches_the_sandbox(sandbox):
    with Client() as client:
        client.enqueue("order", profile="test")
    sandbox.assert_enqueued("order")


def test_the_plugin_imports_next_to_nothing():
    script = "import sys, leasewright.testing.plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"playwright", "pydantic", "sqlalchemy", "leasewright.testing.sandbox"}


def test_a_sound_recover_passes_beside_its_twin(sandbox, shop):
    jobs = sandbox.assert_recovers(shop, "order")
    assert shop.orders == [job.workspace for job in jobs]


@pytest.mark.parametrize(
    ("look_up", "complaint"),
    [
        (lambda orders: len(orders), "recover returned the receipt of job 1"),
        (lambda orders: f"order {len(orders)}", "took its twin's submission"),
        (lambda orders: None, "was submitted again"),
    ],
)
def test_a_recover_that_cannot_tell_twins_apart_fails_the_test(sandbox, look_up, complaint):
    app, orders = App(), []

    @app.task
    class Order(Flow):
        title: str

        async def submit(self):
            orders.append(self.title)
            return len(orders)

        async def recover(self):
            if found := look_up(orders):
                return found
            raise NotSubmitted

    with pytest.raises(AssertionError, match=complaint):
        sandbox.assert_recovers(app, Order, {"title": "same"})


def test_a_send_once_that_matched_nothing_fails_the_test(sandbox, site):
    app = App()
    app.task(name="wrong", send_once="**/send")(Generate)
    app.task(name="right", send_once="**/submit")(Generate)
    sandbox.sign_in(site.storage_state("test"))
    args = {"site": site.url, "prompt": "a fox"}

    with pytest.raises(AssertionError, match=r"Job 1: send_once did not cover.*POST .*/submit"):
        sandbox.run(app, "wrong", args)
    assert sandbox.run(app, "right", args).warnings == []


def test_a_wrong_selector_costs_one_short_attempt_and_none_is_no_crash(sandbox):
    app = App()

    @app.task
    def clicks(page):
        page.set_content("<button>Create</button>")
        page.get_by_role("button", name="Generate").click()

    sandbox.action_timeout = 1
    job = sandbox.run(app, clicks, crash_at=None)
    assert (job.state, job.attempts) == ("failed", 1)
    assert "1000ms" in job.error.message and 'name="Generate"' in job.detail

    sandbox.retry_selectors = True
    assert sandbox.run(app, clicks).attempts == 3
