"""Tasks that ask a person, and a site whose sign-in wants a code."""

import asyncio
import contextlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from leasewright import App, Worker
from tests.support.waiting import until
from tests.support.workbooks import png
from tests.web.control_room import drain, in_thread

CODE = "K7-40913"

app = App()


@app.task
async def pick(job, prompt: str):
    stills = [await job.save(f"{prompt}-{n}.png", png(50 * n)) for n in range(1, 5)]
    return (await job.ask("Which one shall be animated?", choices=stills)).name


@app.task
async def ask(
    job,
    text: str = "What?",
    choices: list[str] | None = None,
    show: list[str] | None = None,
    keep_page: bool = False,
):
    files = [await job.save(name, f"<script>alert({name!r})</script>") for name in show or ()]
    return await job.ask(text, choices=choices, show=files, keep_page=keep_page)


@app.task
async def code(job):
    return len(await job.profile.ask("The code from the text message"))


def asked(client, task, *rows, profile="studio", batch=None):
    """Run a job for each row of arguments until it has asked, and return their questions."""
    sent = [{"profile": profile, "args": each} for each in rows]
    ids = client.enqueue_many(task, sent, batch=batch)
    drain(app)
    return sorted(
        (each for each in client.questions.list(limit=9999) if each.job in ids),
        key=lambda each: each.id,
    )


@contextlib.contextmanager
def waiting_in_place(client, task, profile="studio", **args):
    """A worker on a thread, and the question that its job waits for."""
    worker, job = Worker(app), client.enqueue(task, args, profile=profile)
    with in_thread(asyncio.run, worker.run()):
        try:
            yield until(lambda: client.questions.list(job=job.id))[0]
        finally:
            client.jobs.get(job.id).final or client.jobs.cancel(job.id)
            worker.stop()


signing_in = App()


@signing_in.check
def signed_in(page):
    page.goto(os.environ["SITE"])
    return page.inner_text("h1") == "Welcome"


@signing_in.login
def sign_in(page, profile):
    page.goto(os.environ["SITE"] + "/send-code")
    page.fill("#code", profile.ask("The code from the text message"))
    with page.expect_navigation():
        page.click("button")


@signing_in.task
def greet(page):
    page.goto(os.environ["SITE"])
    return page.inner_text("h1")


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/send-code":
            self.server.codes_sent += 1
            form = "<form method=post><input id=code name=code><button>Sign in</button></form>"
            self._send(f"<h1>We have sent you a code</h1>{form}")
        else:
            known = "session=good" in self.headers.get("Cookie", "")
            self._send(f"<h1>{'Welcome' if known else 'Sign in'}</h1>")

    def do_POST(self):
        right = self.rfile.read(int(self.headers["Content-Length"])) == f"code={CODE}".encode()
        self._send("<h1>Thank you</h1>", "session=good; Path=/" if right else "session=bad")

    def _send(self, page, cookie="seen=1"):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", cookie)
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def site_with_a_code():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Pages) as site:
        site.codes_sent, site.url = 0, f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
