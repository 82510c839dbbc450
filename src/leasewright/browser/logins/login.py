"""A login as JSON values, to and from Playwright's storage state."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from leasewright.browser.logins.authorizations import MOST_ORIGINS, is_reusable
from leasewright.errors import InvalidInput
from leasewright.model.origins import origin_of
from leasewright.model.values import quoted
from leasewright.system.text import read_text

Cookies = list[dict[str, Any]]
Storage = dict[str, dict[str, str]]
Databases = dict[str, dict[str, list[Any]]]
"""Each origin's `indexedDB` and `opfs`, as Playwright spells them."""

MAX_STATE_BYTES = 64 << 20
# Each costs every new tab a page load.
MAX_SESSION_ORIGINS = 10
_MEND = "Write one with Playwright's context.storage_state(path=...)."


class Login(NamedTuple):
    cookies: Cookies
    storage: Storage
    session_storage: Storage
    databases: Databases
    authorizations: Mapping[str, str] = MappingProxyType({})
    """The header that pages last sent to each origin."""


def _web_origin(url: str) -> str:
    if origin := origin_of(url):
        return origin
    raise ValueError("it should be an http or https origin")


def _authorization(header: str) -> str:
    if is_reusable(header):
        return header
    raise ValueError("it should be an Authorization header that any request may carry")


class _Cookie(BaseModel):
    name: str
    value: str
    domain: str = Field(min_length=1)
    path: str = Field(default="/", pattern="^/")
    expires: float = Field(default=-1, ge=-1, le=253402300799)
    httpOnly: bool = False
    secure: bool = False
    sameSite: Literal["Strict", "Lax", "None"] = "Lax"
    partitionKey: str | None = None
    cross_site: bool | None = Field(default=None, alias="_crHasCrossSiteAncestor")


class _Item(BaseModel):
    name: str
    value: str


class _Origin(BaseModel, extra="allow"):
    origin: Annotated[str, AfterValidator(_web_origin)]
    localStorage: list[_Item] = []
    sessionStorage: list[_Item] = []
    """Our addition, which Playwright ignores."""
    authorization: Annotated[str, AfterValidator(_authorization)] | None = None
    """Ours too."""
    indexedDB: list[dict[str, Any]] = []
    opfs: list[dict[str, Any]] = []


class _State(BaseModel, extra="allow"):
    cookies: list[_Cookie] = []
    origins: list[_Origin] = []


def read_storage_state(path: Path) -> tuple[Login, list[str]]:
    """The login in a file of up to 64 MiB, and what else it has. No error repeats any of it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_STATE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_STATE_BYTES:
        raise InvalidInput(
            f"{path} is larger than {MAX_STATE_BYTES >> 20} MiB, the limit for a storage state. "
            "Import the browser's profile folder instead."
        )
    text = read_text(str(path), data)
    try:
        state = _State.model_validate(json.loads(text))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        why = "it should be an object" if first["type"] == "model_type" else first["msg"]
        raise InvalidInput(f"{path} is not a storage state: at {where}, {why}. {_MEND}") from None
    except (ValueError, RecursionError):
        raise InvalidInput(f"{path} is not a storage state: it is not JSON. {_MEND}") from None
    if not state.model_fields_set & {"cookies", "origins"}:
        raise InvalidInput(f"{path} is not a storage state: it has no cookies or origins. {_MEND}")
    login = Login(
        [cookie.model_dump(by_alias=True, exclude_none=True) for cookie in state.cookies],
        # An API's origin has nothing to restore, which would cost a page load.
        {
            o.origin: _by_name(o.localStorage)
            for o in state.origins
            if o.localStorage or not o.authorization
        },
        {o.origin: _by_name(o.sessionStorage) for o in state.origins if o.sessionStorage},
        {o.origin: held for o in state.origins if (held := _databases(o))},
        {o.origin: o.authorization for o in state.origins if o.authorization},
    )
    for what, origins, most in (
        ("session storage", login.session_storage, MAX_SESSION_ORIGINS),
        ("an authorization", login.authorizations, MOST_ORIGINS),
    ):
        if len(origins) > most:
            raise InvalidInput(
                f"{path} has {what} for more than {most} origins. "
                "Delete those that the login does not need."
            )
    return login, _left_out(state)


def _by_name(items: list[_Item]) -> dict[str, str]:
    return {item.name: item.value for item in items}


def _databases(origin: _Origin) -> dict[str, list[Any]]:
    return {kind: held for kind in ("indexedDB", "opfs") if (held := getattr(origin, kind))}


def _left_out(state: _State) -> list[str]:
    extras = [part.model_extra or {} for part in (state, *state.origins)]
    names = sorted({name for extra in extras for name, value in extra.items() if value})
    return [
        "its passkeys (`credentials`), which a browser's folder cannot hold"
        if name == "credentials"
        else f"its unknown field {quoted(name)}"
        for name in names[:10]
    ]


def as_storage_state(login: Login) -> dict[str, Any]:
    origins = []
    parts = login.storage, login.session_storage, login.databases, login.authorizations
    for origin in sorted({origin for part in parts for origin in part}):
        held: dict[str, Any] = {"localStorage": _listed(login.storage, origin)}
        held |= login.databases.get(origin, {})
        if header := login.authorizations.get(origin):
            held["authorization"] = header
        if items := _listed(login.session_storage, origin):
            held["sessionStorage"] = items
        if any(held.values()):
            origins.append({"origin": origin, **held})
    return {"cookies": login.cookies, "origins": origins}


def _listed(storage: Storage, origin: str) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in storage.get(origin, {}).items()]
