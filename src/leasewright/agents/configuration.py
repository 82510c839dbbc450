"""Finds what is wrong in a client's settings for the server, before anything is served."""

import os
from collections.abc import Iterable
from pathlib import Path

from leasewright.client.client import Client, backend_of, database_file_of
from leasewright.errors import NotFound
from leasewright.model.values import clip, quoted

_SAME_STORE = (
    'In the client\'s settings, give "env" the LEASEWRIGHT_HOME, and any LEASEWRIGHT_DB, '
    "that your profiles were added with. Use full paths."
)


def expanded(path: str | Path) -> str:
    """A client starts the server with no shell, so nothing else expands a `~`."""
    return os.path.expanduser(path)  # noqa: PTH111 (Path's raises for an unknown user.)


def check_store(client: Client, profiles: Iterable[str]) -> None:
    """It must come before the client's first use, which would make a store where there is none."""
    file = database_file_of(client)
    if file is not None and not file.exists():
        raise NotFound(f"There is no Leasewright store at {file}. {_SAME_STORE}")
    for name in profiles:
        try:
            client.profiles.get(name)
        except NotFound:
            known = clip(", ".join(each.name for each in client.profiles.list()), 500)
            raise NotFound(
                f"There is no profile {quoted(name)} in the store at {backend_of(client).db}, "
                f"which has: {known or 'none'}. Correct --profile, or the store. {_SAME_STORE}"
            ) from None
