"""What a profile shows to sites that ask for more than cookies, and which sites it trusts."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from leasewright.browser.logins.authorizations import Authorizations
from leasewright.model.origins import origin_of

Entries = Sequence[Mapping[str, str]]


@dataclass(frozen=True, repr=False)
class SiteAccess:
    """Each entry is for the one `origin` that it names."""

    http_credentials: Entries = ()
    client_certificates: Entries = ()
    extra_headers: Entries = ()
    trusted_certificates: str = ""
    """As PEM."""
    ignore_https_errors: bool = False
    authorizations: Authorizations = field(default_factory=Authorizations, compare=False)
    """Unlike the rest, these are part of the login, and change as its pages run."""

    def headers_for(self, url: str) -> dict[str, str]:
        return {each["name"].lower(): each["value"] for each in _for(url, self.extra_headers)}

    def authorization_for(self, url: str) -> str | None:
        """What pages last sent there, unless the profile or the URL names another."""
        header = self.authorizations.latest().get(_origin(url) or "")
        if header is None or "@" in urlsplit(url).netloc:
            return None
        return None if "authorization" in self.headers_for(url) else header

    def basic_login_for(self, url: str) -> dict[str, str]:
        login = next(_for(url, self.http_credentials), None)
        return {"authorization": f"Basic {_basic(login)}"} if login else {}

    @property
    def driver_connects(self) -> bool:
        """Whether Playwright's driver makes the browser's connections."""
        return bool(self.client_certificates or self.trusted_certificates)

    def secrets(self) -> Iterator[str]:
        for each in self.http_credentials:
            yield from (each["password"], _basic(each))
        for each in self.extra_headers:
            # A site may echo a token without the "Bearer" before it.
            yield from (each["value"], each["value"].rpartition(" ")[2])

    def for_playwright(self, *, browser: bool) -> dict[str, Any]:
        """Without the headers, which Playwright would send to every origin."""
        certificates = [
            {**each, "cert": each["cert"].encode(), "key": each["key"].encode()}
            for each in self.client_certificates
        ]
        if browser and self.trusted_certificates and not certificates:
            # Chromium takes no authority from outside its system's list: its switch for a known
            # key checks no signature. Given any client certificate, the driver makes the browser's
            # TLS connections, and the driver can be told whom to trust.
            certificates = [_unused_certificate()]
        return {
            "http_credentials": list(self.http_credentials) or None,
            "client_certificates": certificates or None,
            "ignore_https_errors": self.ignore_https_errors or None,
        }


def _origin(url: str) -> str | None:
    # A browser ends the host at a backslash, and Python does not.
    return origin if (origin := origin_of(url)) and "\\" not in urlsplit(url).netloc else None


def _for(url: str, entries: Entries) -> Iterator[Mapping[str, str]]:
    if entries and (origin := _origin(url)):
        yield from (each for each in entries if each["origin"] == origin)


def _basic(login: Mapping[str, str]) -> str:
    return base64.b64encode(f"{login['username']}:{login['password']}".encode()).decode()


@cache
def _unused_certificate() -> dict[str, Any]:
    from datetime import UTC, datetime

    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=unused")
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, None)
    return {
        "origin": "https://leasewright.invalid",
        "cert": certificate.public_bytes(Encoding.PEM),
        "key": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    }
