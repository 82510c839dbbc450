"""The rules of the one door: token, cookie, Host, Origin, headers and limits."""

import logging
import re
import socket

import pytest
from fastapi import WebSocket
from websockets.exceptions import ConnectionClosed

from leasewright.errors import InvalidInput
from leasewright.web import limits, sessions
from leasewright.web.security import Security
from leasewright.web.server import Server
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

PAUSE = "/api/v1/profiles/studio/pause"
STRANGERS = [
    {},
    {"Authorization": "Bearer"},
    {"Authorization": f"Bearer {TOKEN[:-1]}"},
    {"Authorization": f"Bearer {TOKEN}x"},
    {"Authorization": f"Basic {TOKEN}"},
    {"Authorization": "Bearer é".encode("latin-1")},
]


@pytest.fixture(scope="module")
def server(shared_api):
    """With routes that know nothing of security, as any later one may."""
    web = shared_api.server.web

    @web.websocket("/echo")
    async def echo(socket: WebSocket):
        await socket.accept()
        async for text in socket.iter_text():
            await socket.send_text(text)

    @web.get("/broken")
    def broken():
        raise RuntimeError("an inner secret")

    return shared_api.server


@pytest.fixture
def stranger(server):
    with caller(server.url) as http:
        yield http


@pytest.fixture
def browser(server):
    """Signed in, with the cookie alone."""
    with caller(server.url) as http:
        assert http.post("/api/v1/session", headers=BEARER).status_code == 204
        yield http


def test_every_route_refuses_a_caller_with_no_token_or_a_wrong_one(server, stranger):
    routes = {(each.method, re.sub(r"\{.*?\}", "1", each.path)) for each in every_route(server)}
    routes -= {("GET", "/healthz"), ("HEAD", "/healthz")}
    assert routes >= {
        ("GET", "/"),
        ("GET", "/metrics"),
        ("GET", "/openapi.json"),
        ("POST", "/api/v1/jobs/1/resolve"),
        ("SOCKET", "/profiles/1/view"),
    }
    routes |= {("GET", "/nowhere"), ("GET", "/healthz/"), ("POST", "/healthz"), ("OPTIONS", "/")}
    forged = {"Cookie": f"leasewright_{stranger.base_url.port}={TOKEN}"}
    for method, path in routes:
        for headers in [*STRANGERS, forged]:
            if method != "SOCKET":
                response = stranger.request(method, f"{path}?token={TOKEN}", headers=headers)
                assert response.status_code == 401, (method, path, headers)
                assert response.headers["www-authenticate"] == "Bearer"
        if method == "SOCKET":
            for headers in ({}, STRANGERS[2], forged):
                assert socket_status(server, path, headers | {"Origin": server.url}) == 401


def test_without_the_middleware_a_stranger_gets_in(stranger, monkeypatch):
    async def no_refusal(*_):
        return None

    monkeypatch.setattr(Security, "_refusal", no_refusal)
    assert stranger.get("/api/v1/profiles").status_code == 200


def test_health_needs_no_token(stranger):
    assert body(stranger.get("/healthz", headers={"Host": "pod.internal"})) == {"status": "ok"}
    assert stranger.head("/healthz").status_code == 200


def test_the_cookie_is_private_and_is_not_the_token(stranger):
    cookie = stranger.post("/api/v1/session", headers=BEARER).headers["set-cookie"]
    assert {"httponly", "samesite=lax", "max-age=43200"} <= set(cookie.lower().split("; "))
    assert TOKEN not in cookie
    assert "secure" not in cookie.lower().split("; ")


@pytest.mark.parametrize(
    "sign", [{"X-Forwarded-Proto": "https"}, {"Origin": "https://jobs.example.com"}]
)
def test_the_cookie_is_secure_behind_https(stranger, sign):
    response = stranger.post(
        "/api/v1/session", headers=BEARER | sign | {"Host": "jobs.example.com"}
    )
    assert "Secure" in response.headers["set-cookie"].split("; ")


def test_a_cookie_cannot_earn_another_or_excuse_a_wrong_token(server, browser):
    assert browser.get("/api/v1/jobs").status_code == 200
    assert browser.post("/api/v1/session", headers={"Origin": server.url}).status_code == 401
    assert browser.get("/api/v1/jobs", headers=STRANGERS[2]).status_code == 401


def test_a_session_expires(stranger, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_SECONDS", 0)
    assert stranger.post("/api/v1/session", headers=BEARER).status_code == 204
    assert stranger.cookies
    assert stranger.get("/api/v1/jobs").status_code == 401


def test_signing_out_ends_a_copy_of_the_cookie_and_what_it_opened(server, browser, stranger):
    copy = cookie_of(browser) | {"Origin": server.url}
    with (
        open_socket(server, "/echo", copy) as echo,
        stranger.stream("GET", "/api/v1/events/stream", headers=copy) as stream,
    ):
        echo.send("before")
        assert echo.recv(60) == "before"
        assert browser.delete("/api/v1/session", headers=copy).status_code == 204
        echo.send("after")
        with pytest.raises(ConnectionClosed):
            echo.recv(60)
        assert [data for _, data in messages(stream)] == [None]
    assert not browser.cookies
    assert stranger.get("/api/v1/jobs", headers=copy).status_code == 401


@pytest.mark.parametrize(
    "origin", [None, "null", "http://127.0.0.1", "http://127.0.0.1:1", "http://evil.example"]
)
def test_a_cookie_writes_only_from_our_own_origin(shared_api, server, browser, origin):
    shared_api.client.profiles.resume("studio")
    headers = {"Origin": origin} if origin else {}
    assert browser.post(PAUSE, headers=headers).status_code == 403
    assert socket_status(server, "/echo", cookie_of(browser) | headers) == 403
    assert not shared_api.client.profiles.get("studio").paused
    assert body(browser.post(PAUSE, headers={"Origin": server.url}))["paused"]


def test_a_foreign_origin_is_refused_even_with_the_token(server, stranger):
    foreign = BEARER | {"Origin": "http://evil.example"}
    assert stranger.post(PAUSE, headers=foreign).status_code == 403
    assert socket_status(server, "/echo", foreign) == 403
    downgraded = BEARER | {"Origin": server.url, "X-Forwarded-Proto": "https"}
    assert stranger.post(PAUSE, headers=downgraded).status_code == 403


@pytest.mark.parametrize(
    ("host", "good"),
    [
        ("localhost:9000", True),
        ("[::1]:9000", True),
        ("jobs.example.com", True),
        ("rebound.example", False),
        ("127.0.0.1.rebound.example", False),
        ("jobs.example.com.rebound.example", False),
    ],
)
def test_writes_and_sockets_need_a_known_host(server, stranger, host, good):
    headers = BEARER | {"Origin": f"http://{host}"}
    assert stranger.post(PAUSE, headers=headers | {"Host": host}).status_code == (
        200 if good else 403
    )
    assert socket_status(server, "/echo", headers, host=host) == (101 if good else 403)


@pytest.mark.parametrize("path", ["/", "/api/v1/jobs", "/nowhere", "/broken"])
@pytest.mark.parametrize("headers", [{}, BEARER])
def test_every_answer_forbids_caching_framing_and_foreign_scripts(stranger, path, headers):
    response = stranger.get(path, headers=headers | {"Accept": "text/html"})
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert re.search(r"script-src ('self'|'sha256-[^']+');", policy)
    assert not re.search(r"\*|https?:", policy)
    assert response.headers["cache-control"] == "no-store"
    assert response.headers["x-content-type-options"] == "nosniff"
    assert "an inner secret" not in response.text


def test_a_body_that_is_declared_too_large_is_refused_before_it_is_sent(stranger):
    with socket.create_connection(("127.0.0.1", stranger.base_url.port), 60) as raw:
        raw.sendall(
            f"POST /api/v1/jobs/upload HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}"
            f"\r\nContent-Length: {limits.UPLOAD_BYTES + 1}\r\n\r\n".encode()
        )
        assert raw.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("kind", ["application/json", "multipart/form-data; boundary=x"])
def test_a_body_of_no_declared_length_is_cut_off_at_the_limit(shared_api, kind):
    chunks = (b" " * 65536 for _ in range(limits.BODY_BYTES // 65536 + 1))
    refused = shared_api.post("/jobs", content=chunks, headers={"Content-Type": kind})
    assert "4 MiB" in body(refused, 413)["detail"]


def test_an_upload_is_cut_off_at_its_own_limit(shared_api, monkeypatch):
    monkeypatch.setattr(limits, "_LARGER", dict.fromkeys(limits._LARGER, 100_000))
    head = b'--x\r\nContent-Disposition: form-data; name="a"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    refused = shared_api.post("/jobs/upload", content=iter([head, b"1" * 100_000]), headers=headers)
    assert body(refused, 413)["error"] == "too_large"


def test_no_token_or_cookie_is_logged(server, browser, stranger, caplog):
    caplog.set_level(logging.DEBUG, "leasewright")
    for headers in ({}, BEARER):
        for path in (f"/{TOKEN}", f"/api/v1/jobs?token={TOKEN}", f"/api/v1/profiles/{TOKEN}"):
            stranger.get(path, headers=headers)
        socket_status(server, f"/echo?token={TOKEN}", headers)
    browser.post(PAUSE, headers={"Origin": server.url})
    assert PAUSE in caplog.text
    assert TOKEN not in caplog.text
    assert not any(cookie in caplog.text for cookie in browser.cookies.values())


@pytest.mark.parametrize("token", ["", "short", "with a space in the middle", "é" * 20])
def test_a_weak_or_unsendable_token_is_refused(shared_api, token):
    with pytest.raises(InvalidInput, match="LEASEWRIGHT_TOKEN"):
        Server(shared_api.client, token=token)
