"""Arguments that a task declares as `SecretStr`. They are stored encrypted, and shown as a mask.

So is any other argument that *carries* a secret: one that came by `result_of` or from a parent.
Names are as `header_key` gives them, since a table's jobs have theirs under the columns' headers.
"""

import base64
import contextlib
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from typing import Any, Protocol

from leasewright.errors import DamagedData, InvalidInput
from leasewright.model.masking import Mask
from leasewright.model.secrets import MASK
from leasewright.model.values import header_key

SEALED = f"{MASK}(sealed "
_DEEPEST_SECRET = 8
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Sealer(Protocol):
    def seal(self, data: bytes, purpose: str) -> bytes: ...

    def unseal(self, data: bytes, purpose: str) -> bytes: ...

    def keyed(self, digest: str) -> str: ...


@dataclass(frozen=True, slots=True)
class Carrying:
    """An argument of a new job that has these secrets in it."""

    value: Any = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)


def secret_names(schema: Mapping[str, Any]) -> frozenset[str]:
    """An argument with a secret anywhere inside it is one as a whole."""

    def has_secret(part: Any, seen: set[str]) -> bool:
        if isinstance(part, list):
            return any(has_secret(each, seen) for each in part)
        if not isinstance(part, dict):
            return False
        if isinstance(ref := part.get("$ref"), str) and ref not in seen:
            seen.add(ref)
            part = part | {"$ref": schema.get("$defs", {}).get(ref.rpartition("/")[2])}
        return part.get("format") == "password" or has_secret([*part.values()], seen)

    described = schema.get("properties", {})
    return frozenset(header_key(name) for name in described if has_secret(described[name], set()))


def revealed(value: Any, depth: int = 3) -> Any:
    """With each `SecretStr` as its text. A value that has none is returned itself."""
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if depth and isinstance(value, dict | list | tuple):
        before = [*(value.values() if isinstance(value, dict) else value)]
        after = [revealed(each, depth - 1) for each in before]
        if any(old is not new for old, new in zip(before, after, strict=True)):
            return dict(zip(value, after, strict=True)) if isinstance(value, dict) else after
    return value


def is_sealed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(SEALED)


def masked(args: Mapping[str, Any], names: Collection[str] = ()) -> dict[str, Any]:
    return {
        name: MASK if is_sealed(value) or (names and header_key(name) in names) else value
        for name, value in args.items()
    }


def has_masks(args: str) -> bool:
    """Whether stored arguments have a mask itself in their text."""
    return args.count(MASK) > args.count(SEALED)


def values_of(args: str, names: Collection[str]) -> list[Any]:
    return [value for name, value in json.loads(args).items() if header_key(name) in names]


def refuse_mask(args: str, names: Collection[str]) -> None:
    if MASK in values_of(args, names):
        raise InvalidInput(
            f"A secret argument is {MASK}, which stands for a value that is never shown. "
            "Give the value itself."
        )


def sealed(
    cipher: Sealer | None, task: str, args: str, names: Collection[str], carried: Iterable[str] = ()
) -> str:
    """With the named arguments encrypted, and those that hold one of the `carried` secrets."""
    if not (names or carried):
        return args
    assert cipher
    given, mask = json.loads(args), Mask.of(carried)
    for name, value in given.items():
        if value is None or is_sealed(value):
            continue
        if (inside := mask.secrets_in(value)) or header_key(name) in names:
            # The job's worker must know them to mask them, and may hold another profile.
            lines = "\n".join(map(json.dumps, [value, *inside]))
            data = cipher.seal(lines.encode(), _purpose(task, name))
            given[name] = f"{SEALED}{base64.urlsafe_b64encode(data).decode()})"
    return _encode(given)


def opened(cipher: Sealer | None, task: str, args: str) -> str:
    if cipher is None or SEALED not in args:
        return args
    given = json.loads(args) | {name: value for name, value, _ in _unsealed(cipher, task, args)}
    return _encode(given)


def secret_columns(layout: Mapping[str, Any], names: Collection[str]) -> set[int]:
    """Which columns of a batch's table are for one of these arguments."""

    def key(header: str) -> str:
        visible = re.sub(r"[^\w\s.-]", "", unicodedata.normalize("NFKC", header))
        return header_key(visible).removeprefix("arg.")

    mapped = {key(header): key(name) for header, name in layout["options"]["map"].items()}
    headers, secret = enumerate(map(key, layout["headers"])), set(map(key, names))
    return {index for index, name in headers if mapped.get(name, name) in secret}


def masked_cells(cells: str | None, columns: Collection[int]) -> str | None:
    """A row of a sheet as JSON text, with a mask for whatever it has in these columns."""
    if cells is None or not columns:
        return cells
    row = [MASK if cell and at in columns else cell for at, cell in enumerate(json.loads(cells))]
    return json.dumps(row, ensure_ascii=False, separators=(",", ":"))


def carried(cipher: Sealer | None, task: str, args: str) -> tuple[str, ...]:
    """The secrets that these stored arguments carry."""
    if cipher is None or SEALED not in args:
        return ()
    return tuple(each for _, _, inside in _unsealed(cipher, task, args) for each in inside)


def _unsealed(cipher: Sealer, task: str, args: str) -> Iterator[tuple[str, Any, list[str]]]:
    for name, stored in json.loads(args).items():
        # Text that only looks like ours stays as it is.
        with contextlib.suppress(ValueError, DamagedData):
            if is_sealed(stored):
                data = base64.urlsafe_b64decode(stored[len(SEALED) : -1])
                lines = cipher.unseal(data, _purpose(task, name)).split(b"\n")
                value, *inside = map(json.loads, lines)
                yield name, value, inside


def secret_texts(value: Any, depth: int = _DEEPEST_SECRET) -> Iterator[str]:
    """The text of each `SecretStr` in arguments that the task's types have converted."""
    if hasattr(value, "get_secret_value"):
        clear = value.get_secret_value()
        yield clear.decode(errors="replace") if isinstance(clear, bytes) else str(clear)
    elif depth and not isinstance(value, str | bytes | type | Enum):
        if is_dataclass(value):
            parts: Iterable[Any] = [getattr(value, each.name) for each in fields(value)]
        elif isinstance(value, list | tuple | set | frozenset):
            parts = value
        else:
            parts = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
        for part in parts:
            yield from secret_texts(part, depth - 1)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def _purpose(task: str, name: str) -> str:
    # Part of the stored format. Sent as another argument, a sealed value does not open.
    return f"argument {header_key(name)} of task {task}"
