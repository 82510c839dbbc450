"""What the server does with a tab's orders and answers when calls end early. No browser is used."""

import asyncio
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from leasewright import InvalidInput, LeasewrightError, TimedOut
from leasewright.agents.in_worker.channel import Closed
from leasewright.agents.in_worker.folder import hand_over
from leasewright.agents.permissions import Permissions
from leasewright.agents.tab import Tab
from tests.support.waiting import until_async

pytestmark = pytest.mark.quick

CLICK, URL = {"ref": "e1"}, {"ref": None, "url": "https://example.com/report"}


class Worker:
    """The other end of the channel."""

    def __init__(self):
        self.orders, self._messages = [], asyncio.Queue()

    def send(self, message):
        self.orders += [message] * ("action" in message)

    async def receive(self):
        if (message := await self._messages.get()) is None:
            raise Closed
        return message

    def close(self):
        self._messages.put_nowait(None)

    def says(self, **message):
        self._messages.put_nowait(message)

    def reports(self, state, **facts):
        self.says(download=1, source=URL["url"], facts={"name": "a.csv", "state": state, **facts})


@pytest.fixture
async def ends(tmp_path):
    client = SimpleNamespace(jobs=SimpleNamespace(stream=lambda id, name: [b"stored"]))
    jobs = SimpleNamespace(permissions=Permissions([], tmp_path, []), wait=1, client=client)
    tab = Tab(7, worker := Worker(), jobs)
    yield tab, worker
    await tab.drop()


def now():
    return time.monotonic()


def later():
    return time.monotonic() + 60


async def test_an_order_that_waited_in_vain_is_never_sent_and_a_late_outcome_is_told(ends):
    tab, worker = ends
    assert "Do not repeat it" in (await tab.act("click", CLICK, now()))["note"]
    with pytest.raises(TimedOut, match=r"not carried out.*busy with click e1"):
        await tab.act("click", {"ref": "e2"}, now())
    worker.says(answer={"error": "It broke."})
    assert await until_async(tab.news.take) == {
        "earlier": [{"call": "click e1", "error": "It broke."}]
    }
    assert len(worker.orders) == 1 and tab.news.take() == {}


async def test_a_cancelled_call_leaves_its_outcome_and_not_its_refs(ends):
    tab, worker = ends
    begun, queued = (asyncio.create_task(tab.act("click", CLICK, later())) for _ in range(2))
    await until_async(lambda: worker.orders)
    begun.cancel()
    queued.cancel()
    await asyncio.wait([begun, queued])
    worker.says(dialog="alert dismissed: Paid")
    worker.says(answer={"snapshot": "a pop-up", "view": 1})
    await until_async(lambda: tab._sent is None)
    assert tab.news.take() == {
        "dialogs": ["alert dismissed: Paid"],
        "earlier": [{"call": "click e1", "done": True}],
    }
    await tab.act("select", CLICK, now())
    assert [(each["action"], each["view"]) for each in worker.orders] == [
        ("click", 0),
        ("select", 0),
    ]


async def test_a_download_is_ordered_once_until_a_call_has_had_its_outcome(ends):
    tab, worker = ends
    calls = asyncio.gather(*(tab.download(URL, later()) for _ in range(2)))
    await until_async(lambda: worker.orders)
    worker.reports("in_progress")
    worker.says(answer={"number": 1})
    await until_async(lambda: tab._sent is None)
    assert "goes on" in (await tab.download(URL, now()))["note"]
    worker.reports("saved", path="job-7/a.csv")
    assert [each["path"] for each in await calls] == ["job-7/a.csv"] * 2
    assert len(worker.orders) == 1

    await tab.download(URL, now())
    assert len(worker.orders) == 2


async def test_the_server_writes_a_file_that_the_worker_could_not(ends):
    tab, worker = ends
    worker.reports("saved")
    await until_async(lambda: tab.news.downloads)
    assert Path((await tab.download(URL, later()))["path"]).read_bytes() == b"stored"


async def test_a_lost_worker_leaves_nothing_said_to_go_on(ends):
    tab, worker = ends
    worker.reports("in_progress")
    worker.says(unanswered=["POST /pay"])
    worker.close()
    with pytest.raises(LeasewrightError, match="may or may not have reached the site"):
        await tab.act("click", CLICK, later())
    news = tab.news.take()
    assert news["downloads"][0]["state"] == "failed" and "unanswered" not in news
    assert "POST /pay had no answer" in news["events"][0]


def test_a_file_is_whole_or_absent_and_replaces_nothing(tmp_path):
    def broken():
        yield b"half"
        raise OSError("The disk has gone")

    (files := tmp_path / "files").mkdir()
    permissions = Permissions([], files, [files / "job-3"])
    paths = [hand_over(permissions, 1, "a.csv", [text]) for text in (b"one", b"two")]
    with pytest.raises(LeasewrightError, match="disk has gone"):
        hand_over(permissions, 1, "b.csv", broken())
    assert [each.read_bytes() for each in paths] == [b"one", b"two"]
    assert set((files / "job-1").iterdir()) == set(paths)

    (files / "job-2").symlink_to(tmp_path)
    (files / "job-3").mkdir()
    for job, why in [(2, "is outside"), (3, "part of the store")]:
        with pytest.raises(InvalidInput, match=why):
            hand_over(permissions, job, "a.csv", [b""])
