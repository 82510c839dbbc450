"""Fault tests prove nothing unless the faults really happen."""

import socket

import httpx
import psycopg
import pytest

from tests.support.postgres import PgBouncer
from tests.support.proxy import ForwardProxy
from tests.support.servers import HOST
from tests.support.tcp_relay import TcpRelay


def get(url, proxy):
    return httpx.get(url, proxy=proxy, trust_env=False, verify=False, timeout=60)


def test_the_proxy_checks_credentials_and_marks_requests(site):
    with ForwardProxy("ann", "p@ss:word", headers={"X-Region": "DE"}) as proxy:
        assert get(f"{site.url}/region", proxy.server).status_code == 407
        assert site.requests == []
        assert get(f"{site.url}/region", proxy.url).text == "DE"
        assert get("http://elsewhere.invalid/", proxy.url).status_code == 403
        proxy.stop()
        with pytest.raises(httpx.ConnectError):
            get(f"{site.url}/region", proxy.url)
        proxy.start()
        assert get(f"{site.url}/region?format=json", proxy.url).json() == {"country": "DE"}
    outcomes = [request.outcome for request in proxy.requests]
    assert outcomes == ["unauthorized", "forwarded", "forbidden", "forwarded"]


def test_the_proxy_marks_requests_in_a_tunnel(site):
    with (
        ForwardProxy(headers={"X-Region": "DE"}) as proxy,
        socket.create_connection((HOST, proxy.port)) as client,
    ):
        client.sendall(f"CONNECT {HOST}:{site.port} HTTP/1.1\r\n\r\n".encode())
        client.sendall(b"GET /region HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert client.makefile("rb").read().endswith(b"\r\n\r\nDE")


def test_the_relay_delivers_a_commit_and_loses_its_answer(postgres_url):
    with TcpRelay(postgres_url) as relay, psycopg.connect(relay.url) as connection:
        dropped = relay.drop_after(b"COMMIT")
        connection.execute("CREATE TABLE committed ()")
        with pytest.raises(psycopg.OperationalError):
            connection.commit()
    assert dropped.is_set()
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT count(*) FROM committed").fetchone() == (0,)


def test_the_relay_partitions_restores_and_cuts(site):
    with TcpRelay(site.port) as relay, socket.create_connection((HOST, relay.port)) as client:
        relay.blackhole()
        client.sendall(b"HEAD /region HTTP/1.1\r\n\r\n")
        client.settimeout(0.2)
        with pytest.raises(TimeoutError):
            client.recv(4096)
        client.settimeout(60)
        relay.restore()
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
        relay.cut()
        assert client.recv(4096) == b""


def test_pgbouncer_shares_a_server_connection_between_clients(postgres, postgres_url):
    with PgBouncer(postgres, pool_size=1) as pool:
        url = pool.url_for(postgres_url)
        with (
            psycopg.connect(url, autocommit=True) as one,
            psycopg.connect(url, autocommit=True) as two,
        ):
            backends = {each.execute("SELECT pg_backend_pid()").fetchone() for each in (one, two)}
    assert len(backends) == 1
