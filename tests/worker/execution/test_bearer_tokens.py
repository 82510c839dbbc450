"""`request` sends the `Authorization` header that the profile's pages last sent to that origin."""

import asyncio
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from leasewright import Fail, Flow
from leasewright.browser.logins import authorizations
from leasewright.browser.send_once.senders import Outgoing, send_from_driver
from leasewright.client.client import backend_of
from leasewright.store.profiles import logins
from tests.support.records import in_full
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until_async

ONE, TWO = "Bearer first-0123456789", "Bearer second+0123456789"
CALL = """([url, authorization]) => fetch(url, {headers: {authorization}})
    .then(answer => answer.status, () => "failed")"""


class Api(ThreadingHTTPServer):
    """Under /api it wants a good token. /either takes that or none, and /basic a password."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.other_site = f"http://localhost:{self.server_port}"
        self.good = {ONE, TWO}
        self.state = "rendering"
        self.seen = []
        self.release = threading.Event()

    def sent(self, path):
        return [header for seen, header in self.seen if seen == path]

    def handle_error(self, request, client_address):
        """Browsers hang up all the time."""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        api, (_, _, path, query, _) = self.server, urlsplit(self.path)
        header, status, more = self.headers["Authorization"], 200, {}
        if self.command != "OPTIONS":
            api.seen.append((path, header))
            if path.startswith(("/api", "/either" if header else "/api")):
                status = 200 if header in api.good and path != "/api/admin" else 401
            elif path == "/basic" and not (header or "").startswith("Basic"):
                status, more = 401, {"WWW-Authenticate": 'Basic realm="site"'}
            if status == 200 and (to := dict(parse_qsl(query)).get("to")):
                status, more = 302, {"Location": to}
            if path == "/slow":
                api.release.wait()
        if path != "/no-cors":
            more |= {"Access-Control-Allow-Origin": "*"}
            more |= {"Access-Control-Allow-Headers": "authorization"}
        self.send_response(status)
        more["Content-Type"] = "text/html" if path in ("/", "/basic") else "text/plain"
        for name, value in more.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(api.state.encode() * (self.command != "HEAD"))

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET


def serve():
    with Api() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


api, other = pytest.fixture(serve, name="api"), pytest.fixture(serve, name="other")


@pytest.fixture
def run(app, client):
    """Runs a function as a task, with a worker of its own."""

    async def run(function, profile="me"):
        if profile not in [each.name for each in client.profiles.list()]:
            client.profiles.add(profile)
        job = client.enqueue(app.task(function, max_attempts=1), profile=profile)
        await drain(app)
        job = client.jobs.get(job.id)
        assert job.state == "succeeded", job.error and job.error.traceback
        return job

    return run


@pytest.fixture
def signed_in(client, api, tmp_path):
    """A profile that has an imported token, and needs no browser to learn its user agent."""
    state = {"origins": [{"origin": api.url, "authorization": ONE}]}
    (path := tmp_path / "state.json").write_text(json.dumps(state))
    client.profiles.add("me", user_agent="Acme/1.0")
    client.profiles.import_login("me", path)


async def sign_in(page, api, header=ONE):
    await page.goto(api.url)
    await page.evaluate("token => localStorage.auth = JSON.stringify({token})", header.split()[1])
    return await page.evaluate(CALL, ["/api/me", header])


async def carried(request, api, url=None):
    await request.get(f"{url or api.url}/echo")
    return api.sent("/echo")[-1]


def stored(client):
    backend = backend_of(client)
    sealed = backend.db.read(logins.load, "me").sealed
    return backend.unseal(sealed.origins, "origins of profile me")


def launches(client):
    return sum(event.kind == "browser_started" for event in client.events(after=0, limit=10_000))


async def polled(api, times=3):
    wanted = len(api.sent("/api/status")) + times
    await until_async(lambda: len(api.sent("/api/status")) >= wanted, what="polls")


def watching(api):
    class Watch(Flow):
        async def submit(self):
            return f"{api.url}/api/status"

        async def poll(self, request, receipt):
            return await (await request.get(receipt)).text() == "done"

    return Watch


async def test_it_goes_with_every_method_to_that_origin_alone(run, api, other):
    async def task(page, request, job):
        await sign_in(page, api)
        for method in ("get", "head", "post", "put", "patch", "delete", "fetch"):
            await getattr(request, method)(f"{api.url}/api/each")
        assert api.sent("/api/each") == [ONE] * 7
        await request.get(f"{api.url}/own", headers={"AUTHORIZATION": "Mine"})
        assert api.sent("/own") == ["Mine"]
        assert await carried(request, api, api.other_site) is None
        await request.get(f"{api.url}/api/go?to=/api/near")
        await request.get(f"{api.url}/api/go?to={other.url}/far")
        await page.evaluate(CALL, [f"/api/go?to={other.url}/by-page", ONE])
        await request.get(f"{other.url}/after")
        await job.download(f"{api.url}/api/file?to={other.url}/file.txt")
        assert (api.sent("/api/near"), api.sent("/api/file")) == ([ONE], [ONE])
        assert other.seen == [(path, None) for path in ("/far", "/by-page", "/after", "/file.txt")]

        async def relay(route):
            await route.fulfill(response=await route.fetch(url=route.request.url))

        await page.route("**/routed", relay)
        await page.evaluate("fetch('/routed').then(() => {})")
        # As `send_once` sends a page's request where no tunnel can stand.
        sent = Outgoing("POST", f"{api.url}/routed", {}, b"")
        await send_from_driver(page.context, sent, SimpleNamespace(sender={}))
        assert api.sent("/routed") == [None, None]

    await run(task)


async def test_which_of_a_pages_headers_count(run, api, other, monkeypatch):
    async def task(page, request):
        await sign_in(page, api)
        for url, header in [
            ("/api/me", "Bearer refused-0123456789"),
            ("/api/admin", ONE),
            ("/upload", "AWS4-HMAC-SHA256 Credential=a, Signature=b"),
            ("/upload", 'OAuth oauth_nonce="a", oauth_signature="b"'),
            ("/public", "Bearer null"),
        ]:
            await page.evaluate(CALL, [url, header])
            assert await carried(request, api) == ONE, header

        async with page.expect_event("requestfinished", lambda sent: "slow" in sent.url):
            await page.evaluate("fetch('/slow', {headers: {authorization: 'Bearer slow'}}); 0")
            await until_async(lambda: api.sent("/slow"))
            assert await carried(request, api) == "Bearer slow"
            await page.evaluate(CALL, ["/api/me", TWO])
            api.release.set()
        assert await carried(request, api) == TWO

        await page.set_content(f'<iframe src="{other.other_site}/"></iframe>')
        for url in (api.url, other.other_site):
            assert await page.frames[1].evaluate(CALL, [f"{url}/widget", "Bearer widget"]) == 200
        assert await carried(request, api) == TWO
        assert await carried(request, other, other.other_site) == "Bearer widget"

        assert await page.evaluate(CALL, [f"{other.url}/no-cors", ONE]) == "failed"
        assert await carried(request, other) is None

        monkeypatch.setattr(authorizations, "MOST_ORIGINS", 2)
        for url in (api.url, other.url):
            await page.evaluate(CALL, [f"{url}/api/me", TWO])
        assert await carried(request, other, other.other_site) is None
        assert await carried(request, api) == TWO

        await page.goto(other.other_site)
        assert await page.evaluate(CALL, [f"{other.other_site}/api/me", "Bearer bad"]) == 401
        assert await carried(request, other, other.other_site) is None

    await run(task)


async def test_a_token_that_has_run_out_does_not_shut_out_cookies(run, api):
    async def task(page, request, job):
        await sign_in(page, api)
        assert (await request.get(f"{api.url}/api/admin")).status == 401
        assert await carried(request, api) == ONE
        api.good.clear()
        await job.download(f"{api.url}/either/file.txt")
        assert (await request.get(f"{api.url}/either", fail_on_status_code=True)).ok
        assert api.sent("/either") == api.sent("/either/file.txt") == [ONE, None]
        assert await carried(request, api) is None

        await page.evaluate(CALL, ["/public", TWO])
        assert (await request.post(f"{api.url}/either/pay")).status == 401
        assert api.sent("/either/pay") == [TWO]
        assert (await request.post(f"{api.url}/either/pay")).ok

    await run(task)


async def test_submit_is_not_shown_what_a_stranger_sees(app, client, api, signed_in):
    @app.task
    class Read(Flow):
        async def submit(self, request):
            return str((await request.get(f"{api.url}/either")).status)

    api.good.clear()
    client.enqueue(Read, profile="me")
    await drain(app)
    assert api.sent("/either") == [ONE]


async def test_the_profiles_own_headers_and_password_still_go(run, client, api, other):
    client.profiles.add(
        "me",
        extra_headers=[{"origin": other.url, "name": "Authorization", "value": "Token set"}],
        http_credentials=[{"origin": api.url, "username": "me", "password": "open sesame"}],
    )

    async def task(page, request):
        await page.goto(f"{api.url}/basic")
        assert await page.evaluate("fetch('/basic').then(answer => answer.status)") == 200
        assert await carried(request, api) is None
        await sign_in(page, api)
        await page.evaluate(CALL, [f"{other.url}/api/me", TWO])
        assert await carried(request, other) == "Token set"
        assert (await request.get(f"{api.url}/basic")).ok
        await request.get(f"{api.url}/api/go?to={other.url}/far")
        assert (api.sent("/api/go"), other.sent("/far")) == ([ONE], ["Token set"])

    await run(task)


async def test_another_worker_polls_with_no_browser_and_a_refusal_renews_it(
    app, client, api, tmp_path, caplog
):
    client.profiles.add("me")
    states = []

    @app.check
    async def check(page):
        return await sign_in(page, api, min(api.good)) == 200

    @app.task(poll_every=0.05)
    class Render(watching(api)):
        async def submit(self, page):
            return await super().submit()

        def poll(self, request, receipt):
            states.append(request.storage_state(path=tmp_path / "new" / "state.json"))
            return request.get(receipt).text() == "done"

    job = client.enqueue(Render, profile="me")
    async with running(app):
        await until_state(client, job, "waiting")
    async with running(app):
        await polled(api)
        assert (launches(client), set(api.sent("/api/status"))) == (1, {ONE})
        assert client.jobs.get(job.id).warnings == []
        item = {"name": "auth", "value": '{"token":"first-0123456789"}'}
        assert states[-1]["origins"] == [{"origin": api.url, "localStorage": [item]}]
        api.good = {TWO}
        await until_async(lambda: TWO in api.sent("/api/status"))
    async with running(app):
        await polled(api)
    assert (launches(client), api.sent("/api/status")[-1]) == (2, TWO)
    assert None not in api.sent("/api/status")
    assert "second" in (tmp_path / "new" / "state.json").read_text()
    why = f"made again in the browser: GET {api.url}/api/status: HTTP 401"
    [warning] = client.jobs.get(job.id).warnings
    assert warning.endswith(why)
    assert [record.levelname for record in caplog.records if why in record.message] == ["WARNING"]


async def test_it_is_stored_with_the_jobs_end_and_masked(app, client, api, caplog):
    client.profiles.add("me")

    @app.task(max_attempts=1)
    async def leak(page, request, job):
        await page.goto(api.url)
        for header in (ONE, TWO):
            await page.evaluate(CALL, ["/api/me", header])
        await page.set_content(f"<p>{TWO.split()[1]}")
        text = "first-0123456789 and second%2B0123456789"
        logging.getLogger("mine").warning("It has %s", text)
        job.log(text)
        try:
            await request.get(f"{api.url}/slow", timeout=50)
        except Exception:
            logging.getLogger("mine").exception("It was slow")
            raise

    job = client.enqueue(leak, profile="me")
    async with running(app):
        failed = await until_state(client, job, "failed")
        # While the browser is open, so that a crash would not lose it.
        assert stored(client)["authorizations"] == {api.url: TWO}
    assert "authorization: ***" in failed.error.traceback
    assert "It has *** and ***" in caplog.text
    assert "0123456789" not in in_full([failed, client.events(after=0, limit=1000), caplog.text])
    files = [path for path in backend_of(client).settings.home.glob("*") if path.is_file()]
    assert files and not any(b"second+" in path.read_bytes() for path in files)


async def test_it_moves_and_goes_back_with_the_login(run, client, api, signed_in, tmp_path):
    async def rotate(page):
        await sign_in(page, api, TWO)

    def in_a_script(profile):
        with client.lease(profile=profile) as context:
            context.request.get(f"{api.url}/echo")
        return api.sent("/echo")[-1]

    await run(rotate)
    await asyncio.to_thread(client.profiles.export_login, "me", path := tmp_path / "out.json")
    client.profiles.add("twin")
    client.profiles.import_login("twin", path)
    assert await asyncio.to_thread(in_a_script, "twin") == TWO
    client.profiles.rollback("me", client.profiles.snapshots("me")[-1].id)
    assert stored(client)["authorizations"] == {api.url: ONE}
    path.write_text('{"cookies": []}')
    client.profiles.import_login("me", path)
    assert stored(client)["authorizations"] == {}


async def test_a_sign_out_ends_it(run, app, client, api, signed_in):
    @app.check
    async def check(request):
        return bool(api.sent("/login")) or await carried(request, api) is None

    @app.login
    async def login(page, request):
        await request.post(f"{api.url}/login")
        await sign_in(page, api, TWO)

    async def sign_out(page, request):
        assert await carried(request, api) == TWO
        await page.goto(api.url)
        await page.evaluate("localStorage.clear()")

    await run(sign_out)
    assert (api.sent("/echo")[0], api.sent("/login")) == (ONE, [None])
    assert stored(client)["authorizations"] == {}


@pytest.mark.parametrize(
    ("error", "warnings"),
    [
        (lambda n: Fail("the site refused the prompt"), []),
        (lambda n: KeyError(f"status {n}"), [f"it raised KeyError: 'status {n}'" for n in "123"]),
    ],
    ids=["on purpose", "new words each time"],
)
async def test_why_a_poll_was_made_again(app, client, api, signed_in, monkeypatch, error, warnings):
    polls = []
    monkeypatch.setattr("leasewright.lease.profile_browser.SECONDS_PER_BROWSER", 0)

    @app.task(poll_every=0.05)
    class Fussy(watching(api)):
        async def poll(self, request, receipt):
            polls.append(receipt)
            if len(polls) % 2 or not warnings:
                raise error(len(polls) // 2 + 1)
            return len(polls) == 8

    job = client.enqueue(Fussy, profile="me")
    async with running(app):
        job = await until_state(client, job, "succeeded" if warnings else "failed")
    assert (len(polls), launches(client)) == ((8, 4) if warnings else (2, 1))
    assert [each.partition("browser: ")[2] for each in job.warnings] == warnings
