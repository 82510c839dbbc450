"""Checks a profile's settings and secrets, and turns the settings into its columns."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model import limits, totp
from leasewright.model.channels import CHANNELS
from leasewright.model.profile_settings import SETTINGS
from leasewright.model.proxy import Proxy
from leasewright.model.secrets import origin_only
from leasewright.model.values import check_integer, check_line, check_name, check_timezone, quoted
from leasewright.profiles.browser_options import headers
from leasewright.profiles.browser_options.entries import as_list

_URL_LENGTH = 4_000
_LARGEST_VIEWPORT = 10_000
# Those that Playwright can grant in Chromium. It would refuse another only at a launch.
PERMISSIONS = (
    "accelerometer",
    "ambient-light-sensor",
    "background-sync",
    "camera",
    "clipboard-read",
    "clipboard-write",
    "geolocation",
    "gyroscope",
    "local-fonts",
    "local-network-access",
    "magnetometer",
    "microphone",
    "midi",
    "midi-sysex",
    "notifications",
    "payment-handler",
    "screen-wake-lock",
    "storage-access",
)


def _tags(tags: Iterable[str] | str | None) -> str:
    names = {check_name("tag", tag) for tag in ([tags] if isinstance(tags, str) else tags or ())}
    if len(names) > limits.TAGS:
        raise InvalidInput(f"A profile may have up to {limits.TAGS} tags.")
    return " ".join(sorted(names))


def _locale(locale: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,4}", str(locale)):
        raise InvalidInput(f"{quoted(locale)} is not a locale such as en-US or de.")
    return locale.replace("_", "-")


def _permissions(given: object) -> str | None:
    names = as_list("permissions", given or ())
    for name in names:
        if name not in PERMISSIONS:
            raise InvalidInput(f"{quoted(name)} is no permission. Use: {', '.join(PERMISSIONS)}.")
    return json.dumps(sorted(set(names))) if names else None


def _viewport(size: str) -> str:
    found = re.fullmatch(r"(\d{1,5}) *[xX\u00d7,] *(\d{1,5})", size.strip())
    if not found or not all(0 < int(side) <= _LARGEST_VIEWPORT for side in found.groups()):
        raise InvalidInput(
            f"{quoted(size)} is not a viewport such as 1280x720, "
            f"of up to {_LARGEST_VIEWPORT:,} pixels a side."
        )
    return f"{int(found[1])}x{int(found[2])}"


def _user_agent(text: str) -> str:
    if not (text := check_line("user agent", text, limits.USER_AGENT_LENGTH)).isascii():
        raise InvalidInput(f"The user agent must be ASCII text, not {quoted(text)}.")
    return text


def _from_files(name: str, given: object) -> tuple[list[str], Any]:
    # Imported here, since every command would wait for them.
    from leasewright.profiles.browser_options import certificates, extensions

    return {
        "client_certificates": certificates.read_client,
        "trusted_certificates": certificates.read_trusted,
        "extensions": extensions.read_extensions,
    }[name](given)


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


def _cdp_url(text: str) -> tuple[str, str]:
    name = text.strip().lower().removeprefix("remote-debugging://")
    if name in CHANNELS:
        return name, name
    try:
        return _url("CDP URL", "http", "https", "ws", "wss")(text)
    except InvalidInput:
        pass
    word = re.sub(r"[ _]", "-", name[:40]).removeprefix("google-").replace("microsoft-", "ms")
    if name.startswith(("chromium", "brave", "opera", "vivaldi", "firefox", "safari")):
        advice = " Another browser that is built on Chromium needs the URL of its debugging port."
    else:
        near = difflib.get_close_matches(word, CHANNELS, n=1)
        advice = f" Did you mean {near[0]}?" if near else ""
    raise InvalidInput(
        "The CDP URL must be a whole http, https, ws or wss URL, or one of these browsers: "
        f"{', '.join(CHANNELS)}.{advice}"
    )


def _proxy(url: str) -> tuple[str, str]:
    if len(url) > _URL_LENGTH or not url.strip().isprintable():
        raise InvalidInput("The proxy URL is too long, or has control characters.")
    proxy = Proxy.parse(url)
    return str(proxy), proxy.url


# The settings that need more than a check of their type. One that is sealed gives the form to show
# and the form to seal.
_RULES: dict[str, Callable[[Any], Any]] = {
    "account": partial(check_name, "account"),
    "tags": _tags,
    "tabs": lambda tabs: check_integer("tabs", tabs, 1, limits.TABS),
    "proxy": _proxy,
    "region_url": _url("region URL", "http", "https"),
    "locale": _locale,
    "timezone": check_timezone,
    "cdp_url": _cdp_url,
    "identity": lambda identity: check_line("identity", identity, limits.IDENTITY_LENGTH),
    "http_credentials": headers.read_credentials,
    "extra_headers": headers.read_headers,
    "permissions": _permissions,
    "viewport": _viewport,
    "user_agent": _user_agent,
    **{name: partial(_from_files, name) for name, each in SETTINGS.items() if each.files},
}


def _by_type(name: str, value: Any) -> Any:
    setting = SETTINGS[name]
    if setting.kind is bool:
        if not isinstance(value, bool):
            raise InvalidInput(f"{name} is true or false, not {quoted(value)}.")
    elif setting.choices:
        if value not in tuple(setting.choices):
            raise InvalidInput(f"{name} is {' or '.join(setting.choices)}, not {quoted(value)}.")
    elif setting.kind is int:
        check_integer(name, value, 0, limits.COUNT)
    elif setting.many:
        return json.dumps([check_line(name, each) for each in as_list(name, value)])
    else:
        return check_line(name, value)
    return value


def _check(name: str, value: Any) -> Any:
    if name not in SETTINGS:
        raise InvalidInput(
            f"A profile has no setting {quoted(name)}. It has: {', '.join(SETTINGS)}."
        )
    setting = SETTINGS[name]
    # The general checks quote a value, so a sealed setting must have a rule of its own.
    rule = _RULES[name] if setting.sealed else _RULES.get(name, partial(_by_type, name))
    if setting.default is not None or name == "account":
        return rule(value)
    if value is None or value == "":
        return None
    if setting.many and setting.sealed:
        shown, whole = rule(given) if (given := as_list(name, value)) else ([], None)
        return (json.dumps(shown), whole) if shown else None
    if setting.kind is str and not isinstance(value, str):
        raise InvalidInput(f"{name} must be text, not {type(value).__name__}.")
    return rule(value)


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """None, or empty text, clears a setting that is optional."""
    return {name: _check(name, value) for name, value in options.items()}


def to_columns(backend: Backend, checked: Mapping[str, Any]) -> dict[str, Any]:
    columns = dict(checked)
    for name, value in checked.items():
        if SETTINGS[name].sealed:
            columns[name], whole = value or (None, None)
            columns[f"{name}_sealed"] = whole and backend.seal(whole, name)
    return columns


def check_secret(name: str, value: object) -> str:
    """No error quotes the value."""
    check_name("secret", name)
    if not isinstance(value, str) or re.search("[\x00\ud800-\udfff]", value):
        raise InvalidInput(f"The secret {name} must be text. Encode other data, as with base64.")
    # It comes along when a file is copied or read whole, and nobody can see it.
    value = value.lstrip("\ufeff")
    if not value.strip():
        raise InvalidInput(f"The secret {name} is empty.")
    if len(value) > limits.SECRET_LENGTH:
        raise InvalidInput(f"A secret may have up to {limits.SECRET_LENGTH:,} characters.")
    if name == totp.DEFAULT_NAME or totp.is_uri(value):
        totp.parse(name, value)
    return value
