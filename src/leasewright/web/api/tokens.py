"""The tokens of people and programs."""

from dataclasses import dataclass

from fastapi import APIRouter
from pydantic import Field

from leasewright.model.access import Role, TokenRecord
from leasewright.web.api.common import Body, TheClient

router = APIRouter(prefix="/tokens", tags=["tokens"])


class NewToken(Body):
    name: str
    role: Role = Field(strict=False)
    tags: list[str] = Field(default_factory=list)


@dataclass
class Token:
    name: str
    token: str


@router.get("")
def list_tokens(client: TheClient) -> list[TokenRecord]:
    return client.tokens.list()


@router.post("", status_code=201)
def add_token(client: TheClient, new: NewToken) -> Token:
    """No other answer ever has the token."""
    return Token(new.name, client.tokens.add(new.name, role=new.role, tags=new.tags))


@router.post("/{name}/confirm", status_code=204)
def confirm_token(client: TheClient, name: str) -> None:
    """Let a token that came back with a restore work again."""
    client.tokens.confirm(name)


@router.delete("/{name}", status_code=204)
def remove_token(client: TheClient, name: str) -> None:
    client.tokens.remove(name)
