"""Where the webhook goes and how it is signed. Only the operator's environment can say."""

import base64
import hmac
from dataclasses import dataclass, field
from typing import Self

import httpx
from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from leasewright.errors import InvalidInput

_SHORTEST_SECRET = 24
_MAKE_ONE = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'


class _Variables(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LEASEWRIGHT_WEBHOOK_", env_ignore_empty=True)

    url: SecretStr | None = None
    secret: SecretStr | None = None


@dataclass(frozen=True)
class Receiver:
    # A URL may hold a key too, so no message repeats it.
    url: httpx.URL = field(repr=False)
    key: bytes = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self | None:
        given = _Variables()
        if given.url is None:
            return None
        if given.secret is None:
            raise InvalidInput(f"The webhook needs LEASEWRIGHT_WEBHOOK_SECRET. {_MAKE_ONE}")
        return cls(_url(given.url.get_secret_value()), _key(given.secret.get_secret_value()))

    def headers(self, id: str, timestamp: int, body: bytes) -> dict[str, str]:
        """As the Standard Webhooks specification has them."""
        signature = hmac.digest(self.key, f"{id}.{timestamp}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


def _url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise InvalidInput("LEASEWRIGHT_WEBHOOK_URL must be a whole http or https URL.")


def _key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_SECRET:
        raise InvalidInput(
            f"LEASEWRIGHT_WEBHOOK_SECRET must be {_SHORTEST_SECRET} or more bytes in base64. "
            f"{_MAKE_ONE}"
        )
    return key
