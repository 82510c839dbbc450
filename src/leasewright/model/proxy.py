"""A profile's proxy: parsed once, and shown without its password."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from leasewright.errors import InvalidInput

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_FORM = "Write it as http://user:password@host:port, https://host:port or socks5://host:port."


@dataclass(frozen=True, slots=True)
class Proxy:
    scheme: str
    host: str
    port: int
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        # No message repeats the URL: a password may be anywhere in a malformed one.
        try:
            parts = urlsplit(url.strip())
            host, port = parts.hostname, parts.port
        except ValueError:
            raise InvalidInput(
                f"The proxy URL has a bad host or port. {_FORM} "
                "Percent-encode any / ? # or [ in the password."
            ) from None
        if parts.scheme not in _DEFAULT_PORTS:
            raise InvalidInput(f"The proxy URL needs a scheme that Chromium supports. {_FORM}")
        if not host or not re.fullmatch(r"[\w.:-]+", host) or port == 0:
            raise InvalidInput(f"The proxy URL has a bad host or port. {_FORM}")
        if parts.path.strip("/") or parts.query or parts.fragment:
            raise InvalidInput(f"The proxy URL must end after the port. {_FORM}")
        if parts.scheme == "socks5" and (parts.username or parts.password):
            raise InvalidInput(
                "Chromium cannot sign in to a SOCKS proxy with a user name or password. "
                "Use the provider's HTTP endpoint, or allow this machine by its address."
            )
        return cls(
            parts.scheme,
            host,
            port or _DEFAULT_PORTS[parts.scheme],
            unquote(parts.username) if parts.username else None,
            unquote(parts.password) if parts.password else None,
        )

    @property
    def server(self) -> str:
        """The address alone, as Playwright takes it."""
        return self._spell("")

    @property
    def url(self) -> str:
        """The whole URL, password included."""
        return self._with_password(quote(self.password or "", safe=""))

    def __str__(self) -> str:
        return self._with_password("***" if self.password else "")

    def _with_password(self, password: str) -> str:
        user = quote(self.username or "", safe="")
        credentials = f"{user}:{password}" if password else user
        return self._spell(f"{credentials}@" if credentials else "")

    def _spell(self, credentials: str) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{credentials}{host}:{self.port}"
