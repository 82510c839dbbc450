"""Where the links in messages lead."""

import contextlib
import re
from urllib.parse import urlsplit

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.settings import Settings
from leasewright.store.db import meta

# No user, query or fragment, which is where a token would be, and no path, since pages have none.
_ADDRESS = re.compile(r"https?://(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d+)?", re.IGNORECASE)


def public_url(settings: Settings) -> str | None:
    if settings.public_url is None:
        return None
    url = settings.public_url.strip().rstrip("/")
    with contextlib.suppress(ValueError):
        if _ADDRESS.fullmatch(url) and urlsplit(url).port != 0:
            return url
    raise InvalidInput(
        "LEASEWRIGHT_PUBLIC_URL must be the control room's address and no more, such as "
        "https://jobs.example.com or http://10.0.0.5:8000."
    )


def leave_address(backend: Backend, url: str) -> None:
    """For the messages of workers. It stays when the server stops, since that will be back."""
    if backend.db.read(meta.get, meta.ADDRESS) != url:
        backend.db.write(meta.put, meta.ADDRESS, url)
