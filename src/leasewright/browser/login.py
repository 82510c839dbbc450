"""A login as JSON values, to and from Playwright's storage state."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from leasewright.errors import InvalidInput

Cookies = list[dict[str, Any]]
Storage = dict[str, dict[str, str]]

MAX_STATE_BYTES = 64 << 20
_MEND = "Write one with Playwright's context.storage_state(path=...)."
_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str | None:
    """The origin as a browser spells it, or None for what is not a web address."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or not host:
        return None
    origin = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    return origin if port in (None, _DEFAULT_PORTS[parts.scheme]) else f"{origin}:{port}"


def _web_origin(url: str) -> str:
    if origin := origin_of(url):
        return origin
    raise ValueError("it should be an http or https origin")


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


class _Origin(BaseModel):
    origin: Annotated[str, AfterValidator(_web_origin)]
    localStorage: list[_Item] = []


class _State(BaseModel):
    cookies: list[_Cookie] = []
    origins: list[_Origin] = []


def read_storage_state(path: Path) -> tuple[Cookies, Storage]:
    """Read a file of up to 64 MiB. No error repeats anything in it."""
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
    try:
        state = _State.model_validate(json.loads(data.decode("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        why = "it should be an object" if first["type"] == "model_type" else first["msg"]
        raise InvalidInput(f"{path} is not a storage state: at {where}, {why}. {_MEND}") from None
    except (ValueError, RecursionError):
        raise InvalidInput(f"{path} is not a storage state: it is not JSON. {_MEND}") from None
    if not state.model_fields_set:
        raise InvalidInput(f"{path} is not a storage state: it has no cookies or origins. {_MEND}")
    return (
        [cookie.model_dump(by_alias=True, exclude_none=True) for cookie in state.cookies],
        {o.origin: {item.name: item.value for item in o.localStorage} for o in state.origins},
    )


def as_storage_state(cookies: Cookies, storage: Storage) -> dict[str, Any]:
    origins = [
        {"origin": origin, "localStorage": [{"name": k, "value": v} for k, v in items.items()]}
        for origin, items in sorted(storage.items())
        if items
    ]
    return {"cookies": cookies, "origins": origins}
