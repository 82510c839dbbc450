"""HTTP credentials and extra headers, as mappings or as one line of text each."""

import re
from typing import Any
from urllib.parse import unquote

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.profiles.browser_options.entries import (
    as_list,
    check_origin,
    fields,
    refuse_twins,
)

# The browser writes these itself, and drops or fails a request on which they are changed.
_RESERVED = re.compile(
    r"accept(-encoding|-language)?|connection|content-length|cookie|host|keep-alive|proxy-.*"
    r"|referer|te|trailer|transfer-encoding|upgrade|user-agent",
    re.IGNORECASE,
)
_INSTEAD = {
    "accept-language": " Set the profile's locale.",
    "user-agent": " Set the profile's user agent.",
    "cookie": " Import the cookies as a login.",
}


def read_credentials(value: object) -> tuple[list[str], Any]:
    logins = [_login(entry) for entry in as_list("http_credentials", value)]
    refuse_twins("sets of HTTP credentials", [login["origin"] for login in logins])
    # Not even the user name is shown, since some sites take an API key there.
    return [login["origin"] for login in logins], logins


def _login(entry: Any) -> dict[str, str]:
    if isinstance(entry, str):
        found = re.fullmatch(r"(\w+://)([^:]*):(.*)@([^@]*)", entry.strip())
        if not found:
            raise InvalidInput("Write HTTP credentials as https://user:password@host.")
        username, password = unquote(found[2]), unquote(found[3])
        entry = {"origin": found[1] + found[4], "username": username, "password": password}
    entry = fields("http_credentials", entry, "origin", "username", "password")
    origin = check_origin("http_credentials", entry["origin"])
    for part in ("username", "password"):
        text = entry[part]
        if not isinstance(text, str) or not text.isprintable() or len(text) > limits.SECRET_LENGTH:
            raise InvalidInput(f"The {part} for {origin} must be one line of text.")
    if ":" in entry["username"]:
        raise InvalidInput(f"The username for {origin} has a colon, which HTTP cannot send.")
    return {**entry, "origin": origin}


def read_headers(value: object) -> tuple[list[str], Any]:
    headers = [_header(entry) for entry in as_list("extra_headers", value)]
    refuse_twins("values", [f"{each['name'].lower()} at {each['origin']}" for each in headers])
    return [f"{each['origin']} ({each['name']})" for each in headers], headers


def _header(entry: Any) -> dict[str, str]:
    if isinstance(entry, str):
        found = re.fullmatch(
            r"(?P<origin>\w+://[^=]*)=(?P<name>[^:]*):(?P<value>.*)", entry.strip()
        )
        if not found:
            raise InvalidInput(
                "Write a header with its origin, as in 'https://example.com=X-Api-Key: value'."
            )
        entry = found.groupdict()
    entry = fields("extra_headers", entry, "origin", "name", "value")
    origin = check_origin("extra_headers", entry["origin"])
    name, text = entry["name"], entry["value"]
    if not isinstance(name, str) or not re.fullmatch(
        r"[A-Za-z0-9_.-]{1,100}", name := name.strip()
    ):
        raise InvalidInput(f"The name of a header for {origin} may have letters, digits and _.-")
    if _RESERVED.fullmatch(name):
        advice = _INSTEAD.get(name.lower(), "")
        raise InvalidInput(f"The browser sets the header {name} itself.{advice}")
    if not isinstance(text, str) or not re.fullmatch(r"[ -~]+", text := text.strip()):
        raise InvalidInput(f"The value of the header {name} must be one line of ASCII text.")
    if len(text) > limits.SECRET_LENGTH:
        raise InvalidInput(f"A header may have up to {limits.SECRET_LENGTH:,} characters.")
    return {"origin": origin, "name": name, "value": text}
