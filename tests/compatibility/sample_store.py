"""Writes a small store, with a job in each state and a real profile snapshot.

To record a release:
    python -m tests.compatibility.sample_store tests/compatibility/store-VERSION.tgz
"""

import asyncio
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from leasewright import App, Client, Fail, File, Flow, Worker

KEY = "a key for the sample store, which protects nothing"
PROXY = "http://user:sample-password@127.0.0.1:9"

_OPEN_DATABASE = """
    const opening = indexedDB.open("notes");
    opening.onupgradeneeded = () => opening.result.createObjectStore("notes");
    await new Promise(done => opening.onsuccess = done);
    const change = opening.result.transaction("notes", "readwrite");
    const notes = change.objectStore("notes");
"""

app = App()


async def visit(page):
    await page.route("**/*", lambda route: route.fulfill(content_type="text/html", body="<p>"))
    await page.goto("http://localhost/")


@app.task
async def remember(page, job):
    await visit(page)
    await page.evaluate(f"""async () => {{
        document.cookie = "login=cookie";
        localStorage.login = "local storage";
        {_OPEN_DATABASE}
        notes.put("IndexedDB", "login");
        await new Promise(done => change.oncomplete = done);
    }}""")
    await job.save("note.txt", "an artifact")
    return {"fox": "🦊"}


@app.task
async def recall(page, attachment: File):
    await visit(page)
    found = await page.evaluate(f"""async () => {{
        {_OPEN_DATABASE}
        const reading = notes.get("login");
        await new Promise(done => reading.onsuccess = done);
        return [document.cookie, localStorage.login, reading.result];
    }}""")
    return [*found, attachment.name, attachment.read_text()]


@app.task(settle=0, poll_every=0.01)
class Order(Flow):
    answer: str | None = None

    async def configure(self):
        if self.answer == "fail":
            raise Fail("no such item")

    async def submit(self, job):
        if self.answer and CLIENTS:
            CLIENTS[0].profiles.pause(job.profile)
        return self.answer

    async def poll(self):
        return True

    async def collect(self, receipt):
        return receipt


CLIENTS = []


async def write(home):
    with Client(home=home, key=KEY) as client:
        CLIENTS.append(client)
        client.profiles.add("studio", account="me", tags=["pool"], tabs=1, locale="de-DE")
        client.profiles.add("abroad", proxy=PROXY, region="US")
        client.accounts.set("me", max_pending=5, rate="1000/h")
        client.enqueue(remember, profile="studio", key="first")
        for answer in ("fail", None, "receipt-4"):
            client.enqueue(Order, {"answer": answer}, profile="studio")
        await Worker(app, name="sample", home=home, key=KEY).run(drain=True)
        attachment = home.parent / "input.txt"
        attachment.write_text("an input")
        client.enqueue(recall, {"attachment": attachment}, tag="pool")
        client.jobs.cancel(client.enqueue(Order, profile="abroad").id)


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    # A traceback would record the paths of the machine that wrote the sample.
    no_paths = mock.patch("leasewright.worker.evidence._traceback", return_value="Traceback")
    with tempfile.TemporaryDirectory() as temp, no_paths, tarfile.open(sys.argv[1], "w:gz") as tar:
        home = Path(temp, "home")
        asyncio.run(write(home))
        for name in ("leasewright.db", "blobs"):
            tar.add(home / name, name, filter=_anonymous)
