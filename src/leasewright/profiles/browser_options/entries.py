"""The forms that these settings share: lists, origins and files."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.origins import origin_of


def as_list(setting: str, value: object) -> list[Any]:
    """One entry stands for a list of one."""
    one = isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)
    entries = [value] if one else list(value)  # type: ignore[call-overload]
    if len(entries) > limits.BROWSER_ENTRIES:
        raise InvalidInput(f"{setting} may have up to {limits.BROWSER_ENTRIES} entries.")
    return entries


def fields(setting: str, entry: object, *required: str, optional: tuple[str, ...] = ()) -> Any:
    if not isinstance(entry, Mapping) or not {*required} <= {*entry} <= {*required, *optional}:
        also = f", and may have {' and '.join(optional)}" if optional else ""
        raise InvalidInput(f"Each entry of {setting} must have {', '.join(required)}{also}.")
    return entry


def check_origin(setting: str, url: object) -> str:
    """As a browser spells it, since only that very origin gets the secret."""
    try:
        parts = urlsplit(url.strip() if isinstance(url, str) else "")
        origin = origin_of(parts.geturl())
        if origin and not origin.isascii():
            import httpx

            origin = origin_of(str(httpx.URL(origin)))
    except Exception:  # httpx's error for a bad name is no ValueError.
        origin = None
    if not origin or not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:.]+\])(:[1-9]\d*)?", origin):
        raise InvalidInput(
            f"Each entry of {setting} needs the origin that it is for, such as "
            "https://intranet.example.com or https://10.0.0.5:8443, without wildcards."
        )
    if parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc:
        raise InvalidInput(
            f"An entry of {setting} is for a whole origin, so its address must end after the host "
            "or port, and have no user name."
        )
    return origin


def refuse_twins(what: str, names: list[str]) -> None:
    if twin := next((name for name in names if names.count(name) > 1), None):
        raise InvalidInput(f"Two {what} are given for {twin}. Keep one of them.")


def as_path(what: str, source: object) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InvalidInput(f"The {what} must be a path or bytes, not {type(source).__name__}.")
    if re.search("-----BEGIN|[\0\n]", str(source)):
        raise InvalidInput(f"Text is taken as the path of the {what}. Give its contents as bytes.")
    return Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown user.)


def read_file(what: str, source: object, most: int) -> tuple[str, bytes]:
    """How an error names it, and its contents."""
    name, data = f"The {what}", source
    if not isinstance(data, bytes):
        path = as_path(what, source)
        name = f"The {what} {path}"
        try:
            with path.open("rb") as file:
                data = file.read(most + 1)
        except OSError as error:
            raise InvalidInput(f"{name} cannot be read: {error.strerror}.") from None
    if len(data) > most:
        raise InvalidInput(f"{name} is larger than the limit of {most // limits.MB} MiB.")
    return name, data
