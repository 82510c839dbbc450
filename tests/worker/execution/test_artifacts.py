"""Which files a job ends up with, under which names."""

import pytest

from leasewright import Flow
from tests.browser.downloads.fetching import HELPERS
from tests.browser.site import Site
from tests.support.stores import drain

PDF = "%PDF-1.4 paid for %%EOF"


@pytest.fixture
def files():
    with Site() as running:
        yield running


@pytest.fixture
def outcome(app, client, tmp_path):
    """Runs a task, and gives its job and its files' contents by name."""
    client.profiles.add("me")

    async def run(task):
        job = client.enqueue(task, profile="me")
        await drain(app)
        fetched = client.jobs.fetch(job.id, tmp_path)
        return client.jobs.get(job.id), {path.name: path.read_text() for path in fetched}

    return run


class Order(Flow):
    async def submit(self, job):
        await job.save("confirmation.txt", "ordered")
        return "r1"


@pytest.mark.parametrize("name", ["result.pdf"])
async def test_a_sign_in_page_is_not_kept_and_the_file_comes_after_a_new_login(
    app, outcome, files, name
):
    site = {"signed_in": True, "orders": 0}

    @app.check
    async def check(page):
        return site["signed_in"]

    @app.login
    async def login(page):
        site["signed_in"] = True

    @app.task(max_attempts=1)
    class Buy(Flow):
        async def submit(self, page):
            site.update(signed_in=False, orders=site["orders"] + 1)
            return "r1"

        async def collect(self, page, job):
            body = PDF if site["signed_in"] else "<h1>Please sign in</h1>"
            await job.download(files.url(body=body), name=name)

    job, kept = await outcome(Buy)

    assert (job.state, kept, site["orders"]) == ("succeeded", {name: PDF}, 1)


async def test_an_error_page_fails_a_job_that_is_signed_in(app, outcome, files):
    @app.task(max_attempts=1)
    async def get(page, job):
        await job.download(files.url("/r1.pdf", body="<h1>Something went wrong</h1>"))

    job, kept = await outcome(get)

    assert (job.state, kept) == ("failed", {})
    assert "a web page in place of a .pdf file" in job.error.message


async def test_jobs_with_no_page_download_in_one_tab_between_them(app, client, files, tmp_path):
    client.profiles.add("me")
    opened = []

    @app.task
    class Buy(Flow):
        name: str

        async def submit(self, request):
            return files.file(body=self.name)

        async def collect(self, job, receipt):
            await job.download(receipt, name=f"{self.name}.txt")
            opened.append([*job._executor.browser.context.pages])

    jobs = {name: client.enqueue(Buy, {"name": name}, profile="me") for name in "abc"}
    await drain(app)

    for name, job in jobs.items():
        assert [path.read_text() for path in client.jobs.fetch(job.id, tmp_path)] == [name]
    assert opened[0] and opened == [opened[0]] * 3


async def test_no_download_replaces_another(app, outcome, files):
    @app.task
    async def get(page, job):
        await job.save("out.txt", "saved")
        await job.download(files.file("/out.txt", body="named by the site"))
        for day in ("31/01", "28/02"):
            await job.download(files.file(body=day), name=f"Invoice {day}/2026.txt")
        bodies = ("one", "two", "two")
        return [(await job.download(files.file(body=b), name="a.txt")).name for b in bodies]

    job, kept = await outcome(get)

    assert kept == {
        "out.txt": "saved",
        "out (2).txt": "named by the site",
        "Invoice 31_01_2026.txt": "31/01",
        "Invoice 28_02_2026.txt": "28/02",
        "a.txt": "one",
        "a (2).txt": "two",
    }
    assert job.result == ["a.txt", "a (2).txt", "a (2).txt"]
    assert job.warnings == ["'a.txt' is kept as 'a (2).txt', since another file has its name."]


async def test_save_replaces_only_a_file_of_the_very_same_name(app, outcome):
    long = "狐" * 100
    pairs = [
        ("a/x.txt", "b/x.txt"),
        ("a:b", "a_b"),
        ("Fox.txt", "fox.txt"),
        ("caf\xe9", "cafe\u0301"),
        (f"{long}1.txt", f"{long}2.txt"),
    ]
    names = [name for pair in pairs for name in pair]

    @app.task
    async def keep(job):
        for version in ("old", "new"):
            for name in names:
                await job.save(name, f"{version} {name}")

    _, kept = await outcome(keep)

    assert sorted(kept.values()) == sorted(f"new {name}" for name in names)
    assert {"x (2).txt", "a_b (2)", "fox (2).txt", "狐" * 64 + " (2).txt"} < set(kept)


@pytest.mark.parametrize("keep_page", [False, True])
async def test_a_second_collect_does_not_double_its_files(app, outcome, files, keep_page):
    tries = []

    @app.task(keep_page=keep_page)
    class Buy(Order):
        async def collect(self, page, job):
            tries.append(number := len(tries) + 1)
            for part in "ab":
                await job.download(files.file("/part.txt", body=f"{part}{number}"))
            await job.download(files.file(body=f"c{number}"), name="named.txt")
            assert number == 2

    job, kept = await outcome(Buy)

    assert (job.state, job.warnings) == ("succeeded", [])
    assert kept == {
        "confirmation.txt": "ordered",
        "part.txt": "a2",
        "part (2).txt": "b2",
        "named.txt": "c2",
    }


async def test_names_stay_apart_from_one_poll_to_the_next(app, outcome, files):
    polls = []

    @app.task(poll_every=0.01)
    class Buy(Order):
        async def poll(self, page, job):
            polls.append(number := len(polls) + 1)
            await job.save("status/now.txt", f"poll {number}")
            await job.download(files.file("/part.txt", body=f"part {min(number, 2)}"))
            return number == 3

        async def collect(self, job):
            await job.save("result/now.txt", "done")

    _, kept = await outcome(Buy)

    assert kept == {
        "confirmation.txt": "ordered",
        "now.txt": "poll 3",
        "now (2).txt": "done",
        "part.txt": "part 1",
        "part (2).txt": "part 2",
    }


async def test_a_plain_def_keeps_all_files_of_each_click(app, outcome, files):
    rows = "".join(f"<button onclick='both({n})'>Order {n}</button>" for n in (1, 2))
    both = "async function both(n) { await get('invoice-' + n); await get('receipt-' + n) }"

    @app.task(max_attempts=1)
    def orders(page, job):
        page.goto(files.url(body=f"{HELPERS}{rows}<script>{both}</script>"))
        first, second = page.get_by_role("button").all()
        return [file.name for file in job.download_all(first) + job.download_all(second, count=2)]

    job, kept = await outcome(orders)
    names = ["invoice-1", "receipt-1", "invoice-2", "receipt-2"]
    assert job.result == [f"{name}.txt" for name in names]
    assert kept == {f"{name}.txt": name for name in names}
    assert not job.warnings
