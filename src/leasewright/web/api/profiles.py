"""Profiles and their logins. A login goes in and never comes out."""

import tempfile
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from leasewright.blobs.disk import disk_errors
from leasewright.client.profiles import LEASE_WAIT
from leasewright.errors import InvalidInput
from leasewright.model.records import ProfileRecord, SnapshotRecord
from leasewright.web.api.common import Body, LeaseWait, TheClient

router = APIRouter(prefix="/profiles", tags=["profiles"])

_STATE_BODY = {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}


class ProfileSettings(Body):
    """What is left out stays as it is. Null clears a setting that is optional."""

    account: str | None = None
    tags: list[str] = Field(default_factory=list)
    tabs: int = 1
    proxy: str | None = Field(
        default=None, description="It is shown afterwards without its password."
    )
    region: str | None = None
    region_url: str | None = None
    locale: str | None = None
    timezone: str | None = None
    cdp_url: str | None = None
    on_lost: Literal["recover", "review"] = "recover"


class NewProfile(ProfileSettings):
    """`account` is the routing key, and defaults to the name."""

    name: str


class NewProfiles(Body):
    rows: list[NewProfile]


class Review(Body):
    why: str = Field("an operator asked for it", min_length=1)


class Rollback(Body):
    snapshot: int | None = Field(
        default=None, description="By default, the last good one before this one."
    )


@router.get("")
def list_profiles(
    client: TheClient, account: str | None = None, tag: str | None = None
) -> list[ProfileRecord]:
    return client.profiles.list(account=account, tag=tag)


@router.post("", status_code=201)
def add_profile(client: TheClient, profile: NewProfile) -> ProfileRecord:
    return client.profiles.add(**dict(profile))


@router.post("/batch", status_code=201)
def add_profiles(client: TheClient, batch: NewProfiles) -> list[ProfileRecord]:
    """Add all or none."""
    return client.profiles.add_many(map(dict, batch.rows))


@router.get("/{name}")
def get_profile(client: TheClient, name: str) -> ProfileRecord:
    return client.profiles.get(name)


@router.patch("/{name}")
def change_profile(
    client: TheClient, name: str, settings: ProfileSettings, timeout: LeaseWait = LEASE_WAIT
) -> ProfileRecord:
    """Only a new account takes the lease."""
    return client.profiles.set(name, **settings.model_dump(exclude_unset=True), timeout=timeout)


@router.delete("/{name}", status_code=204)
def remove_profile(client: TheClient, name: str, timeout: LeaseWait = LEASE_WAIT) -> None:
    """Delete it and its saved login. Jobs that were queued for it are blocked."""
    client.profiles.remove(name, timeout=timeout)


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
        with disk_errors("keep an upload"), tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(state)
            try:
                return client.profiles.import_login(name, file.name, timeout=timeout)
            except InvalidInput as error:
                raise InvalidInput(str(error).replace(file.name, "The body")) from None

    return await run_in_threadpool(replace)


@router.get("/{name}/snapshots")
def list_snapshots(client: TheClient, name: str) -> list[SnapshotRecord]:
    """Newest first."""
    return client.profiles.snapshots(name)


@router.post("/{name}/rollback")
def roll_back_profile(
    client: TheClient, name: str, to: Rollback | None = None, timeout: LeaseWait = LEASE_WAIT
) -> ProfileRecord:
    return client.profiles.rollback(name, to.snapshot if to else None, timeout=timeout)
