"""`client.run`, with tasks that need no browser. A real kernel is in `test_notebook.py`."""

import asyncio
import logging
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from leasewright import (
    App,
    AsyncClient,
    Conflict,
    File,
    Flow,
    InvalidInput,
    NotFound,
    Worker,
    file_of,
    result_of,
)
from tests.support.shop import Shop
from tests.support.waiting import until, until_async

pytestmark = pytest.mark.quick

app = App()


@app.task
def double(number: int):
    return 2 * number


@app.task
async def copy(job, source: File):
    await job.save("copy.txt", source)
    return source.read_text()


@app.task
def broken():
    raise RuntimeError("no such \x1b[2Jbutton")


@app.task
def ask(job):
    return job.ask("Which?", choices=["red", "blue"])


@app.task
class Post(Flow):
    async def submit(self):
        return "receipt"


class Gated:
    """A paid flow that waits in one phase until it is let through."""

    def __init__(self, phase, *, blocking=False):
        self.reached, self.go = threading.Event(), threading.Event()
        self.orders, self.app = [], App()
        gated = self

        async def wait_in(here):
            if here == phase:
                gated.reached.set()
                while not gated.go.is_set():
                    time.sleep(0.01) if blocking else await asyncio.sleep(0.01)  # noqa: ASYNC251

        @self.app.task(name="order", cost=10, settle=0, poll_every=0.02)
        class Order(Flow):
            async def enter(self):
                await wait_in("enter")

            async def submit(self):
                gated.orders.append("one")
                await wait_in("submit")
                return "receipt"

            async def poll(self):
                await wait_in("poll")
                return True


@pytest.fixture(autouse=True)
def profile(request):
    name = "each_client" if "each_client" in request.fixturenames else "client"
    request.getfixturevalue(name).profiles.add("a", tags=["shops"])


@pytest.fixture
def meanwhile(capsys):
    """Runs a function beside the test, and passes its error on."""
    # A test run that was started in the background ignores Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor() as threads:
        started = []
        yield lambda function: started.append(threads.submit(function))
    signal.signal(signal.SIGINT, before)
    for each in started:
        each.result()


def process_state():
    ours, root = logging.getLogger("leasewright"), logging.getLogger()
    handlers = [signal.getsignal(number) for number in sorted(signal.valid_signals())]
    return handlers, ours.level, ours.handlers[:], root.level, root.handlers[:]


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def said(words):
    until(lambda: words in sys.stderr.getvalue(), what=words)


def test_it_runs_one_job_and_no_other_and_returns_its_record(each_client, tmp_path):
    client, before = each_client, process_state()
    other = client.enqueue("double", {"number": 1}, profile="a")
    (source := tmp_path / "in.txt").write_text("fox")

    first = client.run(copy, {"source": source}, profile="a", app=app)
    assert (first.state, first.result, first) == ("succeeded", "fox", client.jobs.get(first.id))
    assert client.run("copy", {"source": file_of(first)}, tag="shops", app=app).result == "fox"
    with pytest.raises(Conflict, match=f"needs job {other.id}, whose state is queued"):
        client.run(double, {"number": result_of(other)}, account="a", app=app)
    assert client.jobs.get(other.id).state == "queued"

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(client.run, other, app=app).result().result == 2
    assert client.profiles.get("a").holder is None
    assert (process_state(), client.audit().breaches) == (before, [])


async def test_it_leaves_a_running_loop_as_it_was(client):
    loop = asyncio.get_running_loop()
    before = loop.get_task_factory(), dict(vars(loop)).keys(), process_state()
    assert client.run(double, {"number": 2}, profile="a", app=app).result == 4
    async with AsyncClient() as awaited:
        both = [awaited.run(double, {"number": n}, profile="a", app=app) for n in (3, 4)]
        assert [job.result for job in await asyncio.gather(*both)] == [6, 8]
    assert (loop.get_task_factory(), vars(loop).keys(), process_state()) == before


def test_a_failure_is_returned_and_explained(client, capsys):
    job = client.run(broken, profile="a", app=app)
    err = capsys.readouterr().err

    assert (job.state, job.attempts, job.error.cause) == ("failed", 1, "error")
    assert "raise RuntimeError(" in err and f"client.run({job.id}, app=app)" in err
    assert "\x1b" not in err


def test_what_cannot_run_is_refused_and_nothing_is_stored(client, tmp_path):
    for error, words, task, args, options in [
        (InvalidInput, "number is missing", double, {}, {}),
        (InvalidInput, "no task 'triple'", "triple", {}, {}),
        (InvalidInput, "said is not a task", said, {}, {}),
        (InvalidInput, r"Give the class .* run\(Post, ", Post(), {}, {}),
        (InvalidInput, "plain task", broken, {}, {"rehearse": True}),
        (InvalidInput, "exactly one of", broken, {}, {"profile": None}),
        (InvalidInput, "timeout must be", broken, {}, {"timeout": "soon"}),
        (InvalidInput, "Cannot write the trace", broken, {}, {"trace": tmp_path}),
        (InvalidInput, "has its own profile", 7, {}, {}),
        (NotFound, "no job 7", 7, {}, {"profile": None}),
        (TypeError, "run_at", broken, {}, {"run_at": "2999-01-01"}),
    ]:
        with pytest.raises(error, match=words) as raised:
            client.run(task, args, app=app, **{"profile": "a"} | options)
        assert "_work" not in [each.name for each in raised.traceback]
    client.profiles.pause("a")
    with pytest.raises(Conflict, match="paused"):
        client.run(broken, profile="a", app=app)
    assert client.jobs.list() == []


def test_budgets_hold_and_a_rehearsal_pays_nothing(client, capsys):
    paid = (shop := Shop()).app()
    first = client.enqueue("order", profile="a", batch="march", budget=15, app=paid)
    assert client.run(first, app=paid).cost == 10

    rehearsal = client.run("order", {"price": 7}, profile="a", rehearse=True, app=paid)
    assert (rehearsal.error, rehearsal.cost, rehearsal.unit) == (None, 7, "credits")
    over = client.run("order", {"prompt": "owl"}, profile="a", batch="march", app=paid)
    assert over.state == "cancelled" and "has 5 left of its budget" in capsys.readouterr().err
    client.accounts.set("a", budget="15/day")
    with pytest.raises(Conflict, match="budget"):
        client.run("order", {"prompt": "owl"}, profile="a", app=shop.app(cost=10))
    assert (shop.orders, len(client.jobs.list())) == (["fox"], 2)


def test_the_same_key_goes_on_with_the_same_job(each_client):
    client, paid = each_client, (shop := Shop()).app()
    shop.refusals.append(RuntimeError("the answer was lost"))
    runs = [client.run("order", profile="a", key="k", app=paid) for _ in range(3)]

    assert ({job.id for job in runs}, runs[-1].state, shop.orders) == ({1}, "succeeded", ["fox"])
    with pytest.raises(Conflict, match="belongs to job 1"):
        client.run("order", {"prompt": "owl"}, profile="a", key="k", app=paid)


def test_a_key_gives_no_second_attempt_to_a_task_that_has_one(client):
    once, runs = App(), []

    @once.task(max_attempts=1)
    def send():
        runs.append(1)
        raise RuntimeError("after the click")

    first, second = (client.run(send, profile="a", key="k", app=once) for _ in range(2))
    assert (first.state, second, runs) == ("failed", first, [1])


@pytest.mark.parametrize("blocking", [False, True], ids=["awaiting", "blocking"])
def test_ctrl_c_cancels_a_job_that_has_not_begun_to_submit(
    client, meanwhile, blocking, monkeypatch
):
    monkeypatch.setattr("leasewright.worker.containment.scope.GRACE", 0.1)
    flow, before = Gated("enter", blocking=blocking), process_state()
    meanwhile(lambda: (until(flow.reached.is_set), press_ctrl_c()))
    with pytest.raises(KeyboardInterrupt):
        client.run("order", profile="a", app=flow.app)

    assert (client.jobs.get(1).final, flow.orders) == (True, [])
    assert (client.profiles.get("a").holder, process_state()) == (None, before)


@pytest.mark.usefixtures("meanwhile")
def test_ctrl_c_just_before_the_intent_is_in_time(client):
    paid, orders = App(), []

    @paid.task
    class Order(Flow):
        async def enter(self):
            press_ctrl_c()
            said("Stopping")

        async def submit(self):
            orders.append(1)
            return "receipt"

    with pytest.raises(KeyboardInterrupt):
        client.run(Order, profile="a", app=paid)
    assert (client.jobs.get(1).state, orders) == ("cancelled", [])


@pytest.mark.parametrize("how", ["blocking", "awaited", "awaited with no Runner"])
def test_ctrl_c_lets_a_started_submit_store_its_receipt(client, meanwhile, how):
    flow = Gated("submit")

    async def main():
        if how == "blocking":
            # The Runner's own handler would only cancel this task, which cannot hear of it.
            client.run("order", profile="a", app=flow.app)
        async with AsyncClient() as awaited:
            await awaited.run("order", profile="a", app=flow.app)

    def person():
        until(flow.reached.is_set)
        press_ctrl_c()
        try:
            said("Stopping after any submit")
        finally:
            flow.go.set()

    meanwhile(person)
    with (
        pytest.raises(KeyboardInterrupt),
        asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner,
    ):
        (runner.get_loop().run_until_complete if "no Runner" in how else runner.run)(main())

    assert (client.jobs.get(1).receipt, client.profiles.get("a").holder) == ("receipt", None)
    assert (client.run(1, app=flow.app).state, flow.orders) == ("succeeded", ["one"])


def test_a_second_ctrl_c_cuts_the_submit_short_and_leaves_it_in_doubt(client, meanwhile):
    flow = Gated("submit")

    def person():
        until(flow.reached.is_set)
        press_ctrl_c()
        said("Stopping after any submit")
        press_ctrl_c()

    meanwhile(person)
    with pytest.raises(KeyboardInterrupt):
        client.run("order", profile="a", app=flow.app)
    assert (client.jobs.get(1).state, client.profiles.get("a").holder) == ("in_doubt", None)
    assert (client.run(1, app=flow.app).reason, flow.orders) == ("needs_decision", ["one"])


async def test_cancelling_never_cuts_a_submit_short(client):
    flow = Gated("submit")
    async with AsyncClient() as awaited:
        running = asyncio.create_task(awaited.run("order", profile="a", app=flow.app))
        await until_async(flow.reached.is_set)
        for _ in range(5):
            running.cancel()
            await asyncio.sleep(0.06)
        flow.go.set()
        with pytest.raises(asyncio.CancelledError):
            await running
    assert (client.jobs.get(1).receipt, client.profiles.get("a").holder) == ("receipt", None)


def test_it_says_who_holds_the_account_and_can_be_stopped_meanwhile(client, meanwhile):
    flow = Gated("poll")
    meanwhile(lambda: client.run("order", profile="a", app=flow.app))
    until(flow.reached.is_set)
    meanwhile(lambda: (said("Waiting: account a is held by run on"), press_ctrl_c()))
    try:
        with pytest.raises(KeyboardInterrupt):
            client.run(double, {"number": 1}, profile="a", app=app)
    finally:
        flow.go.set()
    assert [job.task for job in client.jobs.list()] == ["order"]


async def test_a_worker_on_the_same_loop_is_not_stalled(client):
    flow = Gated("submit")
    client.enqueue("order", profile="a")
    working = asyncio.create_task(Worker(flow.app, name="mine").run(drain=True))
    await until_async(flow.reached.is_set)
    try:
        with pytest.raises(Conflict, match=r"Worker mine .* await AsyncClient"):
            client.run(double, {"number": 1}, profile="a", app=app)
    finally:
        flow.go.set()
    async with AsyncClient() as awaited:
        assert (await awaited.run(double, {"number": 1}, profile="a", app=app)).result == 2
    await working


def test_with_no_keyboard_it_says_where_to_answer(client, meanwhile, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)

    def person():
        said("leasewright question answer 1")
        client.questions.answer(1, "blue")

    meanwhile(person)
    assert client.run(ask, profile="a", app=app).result == "blue"


def test_a_plain_script_runs_a_job_and_ends(client):
    script = (
        "from leasewright import App, Client\napp = App()\n@app.task\ndef one():\n    return 1\n"
        "print(Client().run(one, profile='a', app=app).result)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1\n", "Job 1 runs on profile a.\nrun\n")
