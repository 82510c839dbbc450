"""Profiles, their logins and their secrets. A login or a secret goes in and never comes out."""

import base64
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import AfterValidator, Field, PlainSerializer, create_model

from leasewright.blobs.disk import disk_errors
from leasewright.client.client import backend_of
from leasewright.client.connection import run_blocking
from leasewright.client.profiles import LEASE_WAIT
from leasewright.errors import InvalidInput
from leasewright.model.profile_settings import SETTINGS, Setting
from leasewright.model.records import ProfileRecord, SnapshotRecord
from leasewright.model.values import check_name, clip
from leasewright.profiles import removal
from leasewright.store.views import overview
from leasewright.web.api.common import Body, LeaseWait, TheClient
from leasewright.web.api.lease_waits import saved_left_view, while_wanted
from leasewright.web.limits import PAGE_SIZE

router = APIRouter(prefix="/profiles", tags=["profiles"])

_STATE_BODY = {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}


# Bytes, since the client would take text for the path of a file on this server.
Contents = Annotated[
    str,
    AfterValidator(lambda text: base64.b64decode("".join(text.split()), validate=True)),
    PlainSerializer(lambda contents: contents),
    Field(description="A file's contents in base64."),
]


class HttpCredentials(Body):
    origin: str
    username: str = Field(repr=False)
    password: str = Field(repr=False)


class ClientCertificate(Body):
    """The certificate is PEM, DER or PKCS #12. It may hold the key too."""

    origin: str
    certificate: Contents = Field(repr=False)
    key: Contents | None = Field(default=None, repr=False)
    passphrase: str | None = Field(default=None, repr=False)


class ExtraHeader(Body):
    origin: str
    name: str
    value: str = Field(repr=False)


_ENTRIES: dict[str, Any] = {
    "http_credentials": list[HttpCredentials],
    "client_certificates": list[ClientCertificate],
    "extra_headers": list[ExtraHeader],
}


def _field(name: str, setting: Setting) -> Any:
    kind = _ENTRIES.get(name, list[Contents] if setting.files else setting.kind)
    if setting.default is None:
        return kind | None, Field(None, description=setting.hint)
    default = list(setting.default) if setting.many else setting.default
    return kind, Field(default, description=setting.hint)


_Settings: Any = create_model(
    "Settings", __base__=Body, **{name: _field(name, each) for name, each in SETTINGS.items()}
)


class ProfileSettings(_Settings):  # type: ignore[misc]
    """What is left out stays as it is. Null clears a setting that is optional."""


class NewProfile(ProfileSettings):
    """`account` is the routing key, and defaults to the name."""

    name: str


class NewProfiles(Body):
    rows: list[NewProfile]


class Review(Body):
    why: str = Field("an operator asked for it", min_length=1)


class Secret(Body):
    value: str = Field(repr=False)


class Rollback(Body):
    snapshot: int | None = Field(
        default=None, description="By default, the last good one before this one."
    )


@router.get("")
def list_profiles(
    client: TheClient,
    account: str | None = None,
    tag: str | None = None,
    after: str = "",
    limit: Annotated[int | None, Query(ge=1, le=PAGE_SIZE)] = None,
) -> list[ProfileRecord]:
    """By name: all of them or, with `limit`, the next ones after the name in `after`."""
    account, tag = account and clip(account), tag and clip(tag)
    return backend_of(client).db.read(
        overview.profile_page, account=account, tag=tag, after=clip(after), limit=limit
    )


@router.post("", status_code=201)
def add_profile(client: TheClient, profile: NewProfile) -> ProfileRecord:
    return client.profiles.add(**profile.model_dump())


@router.post("/batch", status_code=201)
def add_profiles(client: TheClient, batch: NewProfiles) -> list[ProfileRecord]:
    """Add all or none."""
    return client.profiles.add_many(row.model_dump() for row in batch.rows)


@router.get("/{name}")
def get_profile(client: TheClient, name: str) -> ProfileRecord:
    return client.profiles.get(name)


@router.patch("/{name}")
async def change_profile(
    request: Request,
    client: TheClient,
    name: str,
    settings: ProfileSettings,
    timeout: LeaseWait = LEASE_WAIT,
) -> ProfileRecord:
    """Only a new account takes the lease."""
    given = settings.model_dump(exclude_unset=True)
    return await while_wanted(request, partial(client.profiles.set, name, **given, timeout=timeout))


@router.delete("/{name}", status_code=204)
async def remove_profile(
    request: Request, client: TheClient, name: str, timeout: LeaseWait = LEASE_WAIT
) -> None:
    """Delete it, its login and its secrets. Jobs that were queued for it are blocked.

    It is refused if a person is signing in to it, or does so while this waits.
    """
    backend, left = backend_of(client), await saved_left_view(request, check_name("profile", name))
    await while_wanted(request, lambda: run_blocking(removal.remove(backend, name, timeout, left)))


@router.post("/{name}/pause")
def pause_profile(client: TheClient, name: str) -> ProfileRecord:
    return client.profiles.pause(name)


@router.post("/{name}/resume")
def resume_profile(client: TheClient, name: str) -> ProfileRecord:
    return client.profiles.resume(name)


@router.post("/{name}/review")
def review_profile(client: TheClient, name: str, review: Review | None = None) -> ProfileRecord:
    """Block its jobs until a person signs in or approves it."""
    return client.profiles.review(name, **(review.model_dump(exclude_unset=True) if review else {}))


@router.post("/{name}/approve")
def approve_profile(client: TheClient, name: str) -> ProfileRecord:
    """End its review, and any backing off."""
    return client.profiles.approve(name)


@router.put("/{name}/login", openapi_extra={"requestBody": _STATE_BODY})
async def import_login(
    request: Request, client: TheClient, name: str, timeout: LeaseWait = LEASE_WAIT
) -> ProfileRecord:
    """Replace its login with the Playwright storage state that is the body."""
    state = await request.body()

    def replace() -> ProfileRecord:
        with disk_errors("keep an upload"), tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "state")).write_bytes(state)
            try:
                return client.profiles.import_login(name, file, timeout=timeout)
            except InvalidInput as error:
                raise InvalidInput(str(error).replace(str(file), "The body")) from None

    return await while_wanted(request, replace)


@router.get("/{name}/secrets")
def list_secrets(client: TheClient, name: str) -> list[str]:
    """Their names. No route gives a value."""
    return client.profiles.list_secrets(name)


@router.put("/{name}/secrets/{secret}", status_code=204)
def set_secret(client: TheClient, name: str, secret: str, body: Secret) -> None:
    client.profiles.set_secret(name, secret, body.value)


@router.delete("/{name}/secrets/{secret}", status_code=204)
def remove_secret(client: TheClient, name: str, secret: str) -> None:
    client.profiles.remove_secret(name, secret)


@router.get("/{name}/snapshots")
def list_snapshots(client: TheClient, name: str) -> list[SnapshotRecord]:
    """Newest first."""
    return client.profiles.snapshots(name)


@router.post("/{name}/rollback")
async def roll_back_profile(
    request: Request,
    client: TheClient,
    name: str,
    to: Rollback | None = None,
    timeout: LeaseWait = LEASE_WAIT,
) -> ProfileRecord:
    snapshot = to.snapshot if to else None
    roll_back = partial(client.profiles.rollback, name, snapshot, timeout=timeout)
    return await while_wanted(request, roll_back)
