"""Checks a profile's settings, and turns them into its columns."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.proxy import Proxy
from leasewright.model.secrets import origin_only
from leasewright.model.values import check_integer, check_line, check_name, check_timezone, quoted

_URL_LENGTH = 4_000


def _tags(tags: Iterable[str] | str | None) -> str:
    names = {check_name("tag", tag) for tag in ([tags] if isinstance(tags, str) else tags or ())}
    if len(names) > limits.TAGS:
        raise InvalidInput(f"A profile may have up to {limits.TAGS} tags.")
    return " ".join(sorted(names))


def _locale(locale: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,4}", str(locale)):
        raise InvalidInput(f"{quoted(locale)} is not a locale such as en-US or de.")
    return locale.replace("_", "-")


def _on_lost(choice: str) -> str:
    if choice not in ("recover", "review"):
        raise InvalidInput(f"on_lost is recover or review, not {quoted(choice)}.")
    return choice


def _url(what: str, *schemes: str) -> Callable[[str], tuple[str, str]]:
    def check(url: str) -> tuple[str, str]:
        # The URL stays out of the message, since it may hold a key.
        try:
            parts = urlsplit(url := url.strip())
            fits = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            fits = False
        if not fits or len(url) > _URL_LENGTH or not url.isprintable():
            raise InvalidInput(f"The {what} must be a whole {' or '.join(schemes)} URL.")
        return origin_only(url), url

    return check


def _proxy(url: str) -> tuple[str, str]:
    if len(url) > _URL_LENGTH or not url.strip().isprintable():
        raise InvalidInput("The proxy URL is too long, or has control characters.")
    proxy = Proxy.parse(url)
    return str(proxy), proxy.url


_REQUIRED: dict[str, Callable[[Any], Any]] = {
    "account": lambda name: check_name("account", name),
    "tags": _tags,
    "tabs": lambda tabs: check_integer("tabs", tabs, 1, limits.TABS),
    "on_lost": _on_lost,
}
_OPTIONAL: dict[str, Callable[[Any], Any]] = {
    "region": lambda region: check_line("region", region),
    "locale": _locale,
    "timezone": check_timezone,
}
# Each gives the form to show and the form to seal.
_SECRET: dict[str, Callable[[str], tuple[str, str]]] = {
    "proxy": _proxy,
    "region_url": _url("region URL", "http", "https"),
    "cdp_url": _url("CDP URL", "http", "https", "ws", "wss"),
}
OPTIONS = (*_REQUIRED, *_OPTIONAL, *_SECRET)


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """None, or empty text, clears a setting that is optional."""
    checked = {}
    for name, value in options.items():
        if name in _REQUIRED:
            checked[name] = _REQUIRED[name](value)
        elif name not in OPTIONS:
            raise InvalidInput(
                f"A profile has no setting {quoted(name)}. It has: {', '.join(OPTIONS)}."
            )
        elif value is None or value == "":
            checked[name] = None
        elif not isinstance(value, str):
            raise InvalidInput(f"{name} must be text, not {type(value).__name__}.")
        else:
            checked[name] = (_OPTIONAL | _SECRET)[name](value)
    return checked


def to_columns(backend: Backend, checked: Mapping[str, Any]) -> dict[str, Any]:
    columns = dict(checked)
    for name in _SECRET.keys() & checked.keys():
        shown, whole = checked[name] or (None, None)
        columns[name] = shown
        columns[f"{name}_sealed"] = whole and backend.seal(whole, name)
    return columns
