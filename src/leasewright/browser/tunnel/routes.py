"""Where the tunnel leads: to the site or the proxy that the browser itself would have chosen."""

import contextlib
import fnmatch
import ipaddress
import re
import socket
from collections.abc import Sequence
from typing import NamedTuple, Self

from leasewright.errors import InvalidInput
from leasewright.model.proxy import Proxy
from leasewright.system import proxies

HOST_RULES = "--host-resolver-rules"
NOWHERE = "leasewright.invalid"
"""A host that the tunnel refuses without asking anyone."""


class Routes(NamedTuple):
    plain: str | None = None
    """The URL of the proxy for plain HTTP."""
    other: str | None = None
    """That for HTTPS and WebSockets."""
    bypass: str = ""
    """In the form of Chromium's `--proxy-bypass-list`."""
    hosts: str = ""
    """In the form of its `--host-resolver-rules`."""

    @classmethod
    def through(cls, proxy_url: str, flags: Sequence[str] = ()) -> Self:
        """Everything goes through it, loopback included."""
        return cls(proxy_url, proxy_url, "<-loopback>", flag_value(flags, HOST_RULES) or "")

    @classmethod
    def of_browser(cls, proxy: Proxy | None, flags: Sequence[str]) -> Self | None:
        """None if only Chromium can follow the settings, as with a proxy script."""
        if any(flag.startswith(("--proxy-pac-url", "--proxy-auto-detect")) for flag in flags):
            return None
        bypass = flag_value(flags, "--proxy-bypass-list")
        settings: tuple[str, str] | None
        if "--no-proxy-server" in flags:
            settings = "", ""
        elif servers := flag_value(flags, "--proxy-server"):
            settings = servers, bypass or ""
        elif proxy:
            routes = cls.through(proxy.url, flags)
            return routes if bypass is None else routes._replace(bypass=bypass)
        elif (settings := proxies.of_system()) is None:
            return None
        by_scheme = {}
        for entry in filter(None, re.split(r"[;\s]+", settings[0])):
            named = re.fullmatch(r"(?:(\w+)=)?(.*)", entry)
            assert named
            by_scheme[named[1]] = named[2]
        try:
            plain, other = (_proxy_for(scheme, by_scheme) for scheme in ("http", "https"))
        except InvalidInput:
            return None
        return cls(plain, other, settings[1], flag_value(flags, HOST_RULES) or "")

    def proxy_for(self, host: str, port: int, *, plain: bool) -> Proxy | None:
        url = self.plain if plain else self.other
        return Proxy.parse(url) if url and not self._bypasses(host, port, plain) else None

    def _bypasses(self, host: str, port: int, plain: bool) -> bool:
        address = None
        with contextlib.suppress(ValueError):
            address = ipaddress.ip_address(host)
        local = address.is_loopback or address.is_link_local if address else _is_localhost(host)
        # As in Chromium, a later rule wins.
        for rule in reversed(re.split(r"[;,\s]+", self.bypass.lower())):
            scheme, _, rule = rule.rpartition("://")
            if scheme not in ("", "http" if plain else "https"):
                continue
            if rule == "<-loopback>" and local:
                return False
            if rule == "<local>" and not address and "." not in host:
                return True
            with contextlib.suppress(ValueError):
                # On macOS, 10.1/16 stands for 10.1.0.0/16.
                network = rule.replace("/", ".0" * (3 - rule.count(".")) * (":" not in rule) + "/")
                if address and address in ipaddress.ip_network(network, strict=False):
                    return True
            if _is_named(f"*{rule}" if rule.startswith(".") else rule, host, port):
                return True
        return local

    def mapped(self, host: str, port: int) -> tuple[str, int]:
        rules = [rule.lower().split() for rule in self.hosts.split(",")]
        if not any(r[0] == "exclude" and _is_named(r[1], host, port) for r in rules if len(r) == 2):
            for verb, pattern, target in (rule for rule in rules if len(rule) == 3):
                if verb == "map" and _is_named(pattern, host, port):
                    if target.endswith("notfound"):
                        raise socket.gaierror
                    parts = re.fullmatch(r"\[?(.*?)\]?(?::(\d+))?", target)
                    assert parts
                    return parts[1], int(parts[2] or port)
        return "localhost" if _is_localhost(host) else host, port


def flag_value(flags: Sequence[str], name: str) -> str | None:
    values = [flag.partition("=")[2] for flag in flags if flag.partition("=")[0] == name]
    return values[-1] if values else None


def _proxy_for(scheme: str, by_scheme: dict[str | None, str]) -> str | None:
    url = by_scheme.get(scheme) or by_scheme.get(None)
    if not url and (url := by_scheme.get("socks")) and "://" not in url:
        url = f"socks4://{url}"
    if not url or url == "direct://":
        return None
    url = re.sub(r"^socks5?h?://(.*@)?", "socks5://", url if "://" in url else f"http://{url}")
    return Proxy.parse(url).url


def _is_localhost(host: str) -> bool:
    return f".{host}".removesuffix(".").endswith(".localhost")


def _is_named(pattern: str, host: str, port: int) -> bool:
    authority = authority_of(host, port)
    names = (host, authority, authority.rpartition(":")[0])
    return any(fnmatch.fnmatchcase(name, pattern.replace("[", "[[]")) for name in names)


def authority_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
