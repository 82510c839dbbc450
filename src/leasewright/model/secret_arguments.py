"""Arguments that a task declares as `SecretStr`. They are stored encrypted, and shown as a mask.

Names are as `header_key` gives them, since a table's jobs have theirs under the columns' headers.
"""

import base64
import contextlib
import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol

from leasewright.errors import DamagedData, InvalidInput
from leasewright.model.secrets import MASK
from leasewright.model.values import header_key

_SEALED = f"{MASK}(sealed "
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Sealer(Protocol):
    def seal(self, data: bytes, purpose: str) -> bytes: ...

    def unseal(self, data: bytes, purpose: str) -> bytes: ...

    def keyed(self, digest: str) -> str: ...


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
    return isinstance(value, str) and value.startswith(_SEALED)


def masked(args: Mapping[str, Any], names: Collection[str] = ()) -> dict[str, Any]:
    return {
        name: MASK if is_sealed(value) or (names and header_key(name) in names) else value
        for name, value in args.items()
    }


def values_of(args: str, names: Collection[str]) -> list[Any]:
    return [value for name, value in json.loads(args).items() if header_key(name) in names]


def refuse_mask(args: str, names: Collection[str]) -> None:
    if MASK in values_of(args, names):
        raise InvalidInput(
            f"A secret argument is {MASK}, which stands for a value that is never shown. "
            "Give the value itself."
        )


def sealed(cipher: Sealer | None, task: str, args: str, names: Collection[str]) -> str:
    if not names:
        return args
    assert cipher
    given = json.loads(args)
    for name, value in given.items():
        if header_key(name) in names and value is not None and not is_sealed(value):
            data = cipher.seal(json.dumps(value).encode(), _purpose(task, name))
            given[name] = f"{_SEALED}{base64.urlsafe_b64encode(data).decode()})"
    return _encode(given)


def opened(cipher: Sealer | None, task: str, args: str) -> str:
    if cipher is None or _SEALED not in args:
        return args
    given = json.loads(args)
    for name, value in given.items():
        # Text that only looks like ours stays as it is.
        with contextlib.suppress(ValueError, DamagedData):
            if is_sealed(value):
                data = base64.urlsafe_b64decode(value[len(_SEALED) : -1])
                given[name] = json.loads(cipher.unseal(data, _purpose(task, name)))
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


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def _purpose(task: str, name: str) -> str:
    # Part of the stored format. Sent as another argument, a sealed value does not open.
    return f"argument {header_key(name)} of task {task}"
