"""What a viewer may send. Any of it may be part of a password, so none of it is ever logged."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from leasewright.errors import InvalidInput

TEXT_LENGTH = 100_000
ADDRESS_LENGTH = 8_000

Pixel = Annotated[float, Field(ge=-20_000, le=20_000)]
Text = Annotated[str, Field(max_length=TEXT_LENGTH)]
Modifier = Literal["Alt", "ControlOrMeta", "Shift"]
PickerKind = Literal["date", "time", "datetime-local", "month", "week", "color"]


class _Message(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True, frozen=True)


class Size(_Message):
    type: Literal["size"]
    width: int = Field(ge=200, le=4_000)
    height: int = Field(ge=200, le=4_000)


class Hello(_Message):
    type: Literal["hello"]
    viewer: str = Field(min_length=1, max_length=100)
    """Chosen by the page, so that it can replace its own broken socket."""
    start: bool
    """False when reconnecting, which must not take a lease that was let go meanwhile."""
    url: Text = ""
    size: Size


class Mouse(_Message):
    type: Literal["move", "down", "up"]
    x: Pixel
    y: Pixel
    button: Literal["left", "middle", "right"] = "left"
    clicks: int = Field(1, ge=1, le=3)


class Wheel(_Message):
    type: Literal["wheel"]
    x: Pixel
    y: Pixel
    dx: Pixel
    dy: Pixel


class Key(_Message):
    type: Literal["key"]
    key: str = Field(min_length=1, max_length=30)
    modifiers: list[Modifier] = Field([], max_length=3)


class Paste(_Message):
    type: Literal["paste"]
    text: Text


class Choice(_Message):
    """A list's option or a picker's value. With neither, the control is left as it is."""

    type: Literal["choice"]
    index: int | None = Field(None, ge=0)
    value: str | None = Field(None, max_length=100)


class Go(_Message):
    type: Literal["go"]
    url: Text


class Step(_Message):
    type: Literal["back", "forward", "reload"]


class Tab(_Message):
    type: Literal["show_tab", "close_tab"]
    tab: int


class Answer(_Message):
    type: Literal["answer"]
    accept: bool
    text: Text = ""


class Signal(_Message):
    type: Literal["shown", "hand_back", "leave"]


Input = Mouse | Wheel | Key | Paste | Choice | Size
Message = Input | Go | Step | Tab | Answer | Signal | Hello
read: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def web_address(text: str) -> str:
    """The address as an http or https URL. Any other scheme could show a file of the server."""
    text = text.strip()
    has_scheme = re.match(r"[A-Za-z][A-Za-z0-9+.-]*:(?!\d+(?:[/?#]|$))", text)
    url = text if has_scheme else f"https://{text}"
    try:
        parts = urlsplit(url)
        fits = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        fits = False
    if not fits or not url.isprintable() or len(url) > ADDRESS_LENGTH:
        raise InvalidInput(
            "Only an http or https address can be opened, such as example.com/login."
        )
    return url
