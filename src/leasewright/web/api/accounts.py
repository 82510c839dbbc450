"""Accounts, with their pace and their budgets."""

from fastapi import APIRouter
from pydantic import Field

from leasewright.model.records import AccountRecord
from leasewright.web.api.common import Body, Budget, TheClient

router = APIRouter(prefix="/accounts", tags=["accounts"])


class AccountLimits(Body):
    """What is left out stays as it is. Null lifts a limit."""

    max_pending: int | dict[str, int | None] | None = Field(
        default=None,
        description="For all its flows, or by task. Null lifts both kinds.",
        examples=[4, {"animate": 2}],
    )
    budget: Budget | None = Field(
        default=None,
        description="An amount with a period, or those by unit. Other units stay as they are.",
        examples=["200/day", {"video": "20/week", "image": None}],
    )
    rate: str | None = Field(default=None, examples=["10/h", "3/15m"])
    gap: float | str | None = Field(default=None, examples=[30, "2m"])


@router.get("")
def list_accounts(client: TheClient) -> list[AccountRecord]:
    return client.accounts.list()


@router.get("/{name}")
def get_account(client: TheClient, name: str) -> AccountRecord:
    return client.accounts.get(name)


@router.patch("/{name}")
def change_account(client: TheClient, name: str, limits: AccountLimits) -> AccountRecord:
    return client.accounts.set(name, **limits.model_dump(exclude_unset=True))


@router.post("/{name}/pause")
def pause_account(client: TheClient, name: str) -> AccountRecord:
    return client.accounts.pause(name)


@router.post("/{name}/resume")
def resume_account(client: TheClient, name: str) -> AccountRecord:
    """End its pause and any rest, and have its balance read again."""
    return client.accounts.resume(name)
