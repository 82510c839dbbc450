"""Roles and tags. The tests walk the app's routes, so a new route is tested at once."""

import asyncio
import hashlib
import json
import re

import pytest
from websockets.exceptions import ConnectionClosed

from leasewright import App, Client, Fail
from leasewright.errors import Conflict, InvalidInput
from leasewright.store import scope
from leasewright.web import permissions
from leasewright.web.server import Server
from tests.support.records import in_full
from tests.support.stores import drain
from tests.web.serving import (
    BEARER,
    TOKEN,
    body,
    caller,
    cookie_of,
    every_route,
    messages,
    open_socket,
    socket_status,
)

HIDDEN = "zq"
"""In every name and text that belongs to the other team."""
ROLES = ["viewer", "operator", "admin"]
# What only an admin may read, and all that an operator may change. The method tells the rest.
ADMINS_READ = r"/trace$|/secrets$|/sign-in$|/view$|/tokens|/people|/new-profile|/ask/(prof|acc)"
OPERATORS = r"^/api/v1/(jobs|batches|tasks|questions|workers)|^/new-(job|batch)|^/ask/(jobs|tasks)"

app = App()


@app.task(max_attempts=1)
async def note(job, text: str, fails: bool = False):
    job.log.info(text)
    await job.save("note.txt", text)
    if fails:
        raise Fail(text)
    return text


@app.task
async def wonder(job, text: str):
    await job.ask(text, choices=[text], show=[await job.save("note.txt", text)])


class Teams:
    """Two tags, each with a profile, a batch and jobs that succeeded, failed, ask or are new."""

    def __init__(self, client):
        self.client, self.names = client, {}
        for name in ("ours", HIDDEN):
            client.profiles.add(name, tags=[name])
            client.profiles.set_secret(name, name, "a password")
            rows = [{"tag": name, "args": {"text": name, "fails": fails}} for fails in (0, 1)]
            done, _ = client.enqueue_many("note", rows, batch=name)
            self.names[name] = {"id": done, "name": name, "batch": name, "secret": name}
        for name in self.names:
            client.enqueue("wonder", {"text": name}, profile=name)
        asyncio.run(drain(app))
        for name in self.names:
            (question,) = client.questions.list(profile=name)
            digest = hashlib.sha256(name.encode()).hexdigest()
            self.names[name] |= {"question": question.id, "sha256": digest}
            client.profiles.review(name, f"look at {name}")
            client.enqueue("note", {"text": name}, profile=name, key=f"key-{name}")

    def path(self, route, team):
        named = self.names[team] | {"verb": "retry" if "/jobs" in route.path else "pause"}
        named |= {"row": 1}
        for part, name in [("artifacts", "note.txt"), ("tasks", "note"), ("static", "live.js")]:
            named |= {"name": name} if f"/{part}/" in route.path else {}
        return route.path.format(**named)

    def theirs(self):
        jobs = [job for job in self.client.jobs.list() if HIDDEN in in_full(job)]
        events = [each for each in self.client.events(limit=999) if HIDDEN in in_full(each)]
        return jobs, events, self.client.profiles.get(HIDDEN)


@pytest.fixture
def teams(each_client):
    found = Teams(each_client)
    with Server(each_client, token=TOKEN) as found.server:
        yield found


def holder_of(client, server, role, tags=()):
    token = client.tokens.add("-".join([role, *tags]), role=role, tags=tags)
    http = caller(server.url, headers={"Authorization": f"Bearer {token}"})
    http.token = token
    return http


def ask(server, http, method, path, **options):
    """The status and the text. A stream is read up to its first pause."""
    if method == "SOCKET":
        return socket_status(server, path, {"Authorization": http.headers["authorization"]}), ""
    with http.stream(method, path, **options) as answer:
        if not path.endswith("/stream") or answer.is_error:
            return answer.status_code, answer.read().decode(errors="replace")
        return 200, "".join(lines_until_pause(answer))


def lines_until_pause(answer):
    for _, data in messages(answer):
        if data is not None:
            yield json.dumps(data)
            if data["kind"] == "token_added" or data["data"].get("last"):
                return


def test_every_route_says_which_role_it_needs(shared_api):
    names = {route.name for route in every_route(shared_api.server)}
    assert names - {"openapi"} == set(permissions.NEEDS)


def test_every_route_admits_its_role_and_no_lower_one(client):
    client.profiles.add("studio")
    with Server(client) as server:
        people = {role: holder_of(client, server, role) for role in ROLES}
        for name, method, path in every_route(server):
            reads = method in ("GET", "HEAD") or path == "/api/v1/session"
            if re.search(OPERATORS, path) and not (reads and path.startswith("/api")):
                needed = "admin" if re.search(ADMINS_READ, path) else "operator"
            else:
                needed = "viewer" if reads and not re.search(ADMINS_READ, path) else "admin"
            for role, http in people.items():
                # Nothing of this name exists, and a stream refuses such a cursor at once.
                address = re.sub(r"\{.*?\}", "9", path) + "?after=x"
                status, _ = ask(server, http, method, address)
                refused = ROLES.index(role) < ROLES.index(needed)
                assert (status == 403) == refused, (name, role, status)


def test_a_route_that_nobody_listed_is_for_admins_only(client):
    client.profiles.add("studio", tags=["a"])
    with Server(client) as server:
        server.web.get("/forgotten")(lambda: "found")
        people = [("operator", []), ("admin", ["a"]), ("admin", [])]
        answers = [holder_of(client, server, *each).get("/forgotten") for each in people]
    assert [answer.status_code for answer in answers] == [403, 403, 200]


def leaks(teams, http):
    """The routes that show something of the other team, to one who does not ask for it."""
    teams.client._connection.db.write(lambda tx: tx.emit("log", 1, last=True, level="", text=""))
    found = set()
    for route in every_route(teams.server):
        if route.method == "GET":
            query = {"after": 0} if route.name == "stream_events" else {}
            query |= {"timeout": 0} if route.path.endswith("/wait") else {}
            status, text = ask(teams.server, http, "GET", teams.path(route, "ours"), params=query)
            assert status < 500, route
            found |= {route.name} if re.search(rf"\b{HIDDEN}\b", text) else set()
    return found


def test_no_route_shows_what_lies_outside_a_tokens_tag(teams):
    tagged = holder_of(teams.client, teams.server, "admin", ["ours"])
    assert leaks(teams, tagged) == set()
    with caller(teams.server.url, headers=BEARER) as admin:
        assert len(leaks(teams, admin)) >= 14
    assert [job["args"]["text"] for job in body(tagged.get("/api/v1/jobs"))["items"]] == [
        "ours"
    ] * 4
    assert sum(each["count"] for each in body(tagged.get("/api/v1/jobs/counts"))) == 4
    for address in ("jobs?search={}", "jobs?profile={}", "jobs?batch={}", "events?account={}"):
        answer = tagged.get(f"/api/v1/{address.format(HIDDEN)}")
        assert answer.status_code == 404 or answer.json()["items"] == []
    for address in ("timeline?account=zq", "jobs?backlog_of=zq", "new-job?copy_of=3"):
        assert tagged.get(f"/{address}").status_code == 404, address


def reached(teams, http):
    """The routes that name something of the other team, and do not answer that it is missing."""
    naming = [each for each in every_route(teams.server) if "{" in each.path]
    naming = [
        each
        for each in naming
        if not re.search("/(tasks|workers|tokens|static|ask/jobs)/", each.path)
    ]
    assert len(naming) > 40
    return {
        route.name
        for route in naming
        if ask(teams.server, http, route.method, teams.path(route, HIDDEN))[0] != 404
    }


def test_no_route_reaches_what_lies_outside_a_tokens_tag(teams):
    before = teams.theirs()
    assert reached(teams, holder_of(teams.client, teams.server, "admin", ["ours"])) == set()
    assert teams.theirs() == before


def test_without_the_checks_of_the_tag_the_walks_find_the_other_team(client, monkeypatch):
    teams = Teams(client)
    monkeypatch.setattr(scope, "of_tags", lambda *_: None)
    with Server(client) as teams.server:
        tagged = holder_of(client, teams.server, "admin", ["ours"])
        shown = {"list_jobs", "stream_events", "overview_page", "list_questions", "question_page"}
        assert shown <= leaks(teams, tagged)
        monkeypatch.setattr("leasewright.client.callers.require", lambda *_: None)
        found = {"view_socket", "get_artifact", "fetch_batch", "get_question_file"}
        assert found <= reached(teams, tagged)


def upload(**parts):
    files = [(name, ("a.csv", each)) for name, each in parts.items() if isinstance(each, bytes)]
    data = {name: json.dumps(each) for name, each in parts.items() if isinstance(each, dict)}
    return {"data": data, "files": files or [("text", ("a.txt", b"a"))]}


def test_no_body_or_filter_reaches_outside_a_tokens_tag(teams):
    ours = {"task": "note", "profile": "ours", "args": {"text": "a"}}
    job = teams.names[HIDDEN]["id"]
    jobs = [{"task": "note", kind: HIDDEN} for kind in ("profile", "account", "tag")]
    jobs += [ours | each for each in ({"batch": HIDDEN}, {"after_batch": HIDDEN}, {"after": [job]})]
    jobs += [ours | {"key": f"key-{HIDDEN}"}, ours | {"copy_of": job}]
    jobs += [ours | {kind: {"x": {"job": job}}} for kind in ("file_of", "result_of")]
    profiles = [{"name": "new", **each} for each in ({}, {"tags": [HIDDEN]})]
    profiles += [{"name": "new", "tags": ["ours"], "account": HIDDEN}]
    sheet = {"task": "note", "profile": "ours", "batch": HIDDEN}
    filters = [{"params": each} for each in ({"batch": HIDDEN}, {"tag": HIDDEN}, {"id": job + 1})]
    attempts = {
        "enqueue": [{"json": each} for each in jobs],
        "enqueue_with_files": [upload(job=each) for each in jobs[:3]],
        "enqueue_many": [{"json": {"task": "note", "rows": [{"profile": HIDDEN}]}}],
        "enqueue_file": [upload(options=sheet, batch=b"text\nnew\n")],
        "quote_file": [upload(options=sheet, batch=b"text\nnew\n")],
        "preview_batch": [upload(draft={"options": sheet}, batch=b"text\nnew\n")],
        "edit_jobs": [each | {"json": {"args": {"text": "new"}}} for each in filters],
        "cancel_jobs": [*filters, {"params": {"profile": HIDDEN}}],
        "retry_jobs": filters,
        "dismiss_jobs": filters,
        "add_profile": [{"json": each} for each in profiles],
        "add_profiles": [{"json": {"rows": [each]}} for each in profiles],
        "add_profiles_from_file": [upload(table=f"name,tags\nnew,{HIDDEN}\n".encode())],
        "change_profile": [{"json": {"tags": ["ours", HIDDEN]}}, {"json": {"account": HIDDEN}}],
    }
    routes = {each.name: each for each in every_route(teams.server) if each.method != "GET"}
    unnamed = {name for name, each in routes.items() if "{" not in each.path}
    harmless = {"sign_in", "sign_out", "check_health", "openapi"}
    whole_store = {name for name, need in permissions.NEEDS.items() if need.whole_store}
    assert unnamed - harmless - whole_store <= set(attempts)

    tagged = holder_of(teams.client, teams.server, "admin", ["ours"])
    before = teams.theirs(), teams.client.jobs.list(), teams.client.profiles.list()
    for name, tries in attempts.items():
        for options in tries:
            answer = tagged.request(
                routes[name].method, teams.path(routes[name], "ours"), **options
            )
            assert answer.status_code < 500, (name, options)
            assert "body" not in answer.text or name == "preview_batch", (name, answer.text)
    for route in every_route(teams.server):
        if route.name in whole_store:
            assert tagged.request(route.method, teams.path(route, "ours")).status_code == 403
    assert (teams.theirs(), teams.client.jobs.list(), teams.client.profiles.list()) == before
    body(tagged.post("/api/v1/jobs", json=ours), 201)
    body(tagged.post("/api/v1/profiles", json={"name": "new", "tags": ["ours"]}), 201)


def test_each_actions_event_names_who_did_it(client):
    client.profiles.add("studio")
    with Server(client, token=TOKEN) as server:
        ann = holder_of(client, server, "operator")
        id = body(ann.post("/api/v1/jobs", json={"task": "t", "profile": "studio"}), 201)["id"]
        client.jobs.cancel(id)
        body(ann.post("/api/v1/jobs/retry", params={"id": id}))
        body(ann.post(f"/api/v1/jobs/{id}/cancel", headers=BEARER))
        assert "retried by <b><bdi>operator" in ann.get(f"/jobs/{id}").text
    assert [(each.kind, each.actor) for each in client.jobs.events(id)] == [
        ("enqueued", "operator"),
        ("cancelled", None),
        ("retried", "operator"),
        ("cancelled", "server token"),
    ]


def signed_in(server, token):
    browser = caller(server.url)
    browser.post("/api/v1/session", headers={"Authorization": f"Bearer {token}"}).raise_for_status()
    return cookie_of(browser) | {"Host": server.url.removeprefix("http://")}


def test_a_sign_in_outlives_its_server_holds_on_another_and_ends_with_its_token(
    each_client, db_url
):
    each_client.profiles.add("studio")
    token = each_client.tokens.add("ann", role="admin")
    with Server(each_client, token=TOKEN) as first:
        anns, owners = signed_in(first, token), signed_in(first, TOKEN)
    with (
        Client(db_url) as other,
        Server(other, token=TOKEN) as second,
        Server(other, token=TOKEN[::-1]) as rotated,
        caller(second.url) as http,
    ):
        assert http.get("/", headers=anns).status_code == 200
        assert http.get("/", headers=owners).status_code == 200
        assert http.get(f"{rotated.url}/", headers=owners).status_code == 401
        host = anns["Host"]
        as_page = {"Cookie": anns["Cookie"], "Origin": f"http://{host}"}
        with (
            http.stream("GET", "/api/v1/events/stream", headers=anns) as stream,
            open_socket(second, "/profiles/studio/view", as_page, host) as view,
        ):
            each_client.tokens.remove("ANN")
            assert http.get("/", headers=anns).status_code == 401
            assert http.get("/", headers={"Authorization": f"Bearer {token}"}).status_code == 401
            each_client.profiles.pause("studio")
            assert "paused" not in [data["kind"] for _, data in messages(stream) if data]
            with pytest.raises(ConnectionClosed, match="1008"):
                view.recv(60)
        each_client.tokens.add("ann", role="admin")
        assert http.get("/", headers=anns).status_code == 401


def test_only_a_tokens_hash_is_stored(client, tmp_path):
    token = client.tokens.add("ann", role="viewer", tags=["b", "a"])
    with Server(client) as server:
        cookie = signed_in(server, token)["Cookie"].partition("=")[2]
    stored = b"".join(each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    assert b"viewer" in stored
    assert token.encode() not in stored
    assert cookie.encode() not in stored
    assert [(each.name, each.tags) for each in client.tokens.list()] == [("ann", ["a", "b"])]
    with pytest.raises(Conflict, match="already a token named Ann"):
        client.tokens.add("Ann", role="admin")
    with pytest.raises(InvalidInput, match="viewer, operator, admin"):
        client.tokens.add("bob", role="boss")
