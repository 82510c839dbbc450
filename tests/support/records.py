"""Records made up from their fields' types, and records with all of their fields spelled out."""

import dataclasses
import enum
import types
import typing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path


def in_full(value):
    """Look for a secret in this, since a `repr` shows only a few fields."""
    return repr(_opened(value))


def _opened(value):
    if dataclasses.is_dataclass(value):
        return {each.name: _opened(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: _opened(each) for key, each in value.items()}
    return [*map(_opened, value)] if isinstance(value, list | tuple) else value


def example(record, words="text", items=1, /, **given):
    """Each text in it is `words`, and each collection has so many items. It is not checked."""
    made, hints = object.__new__(record), typing.get_type_hints(record)
    for name in (each.name for each in dataclasses.fields(record)):
        value = given[name] if name in given else _of_type(hints[name], words, items)
        object.__setattr__(made, name, value)
    return made


def _of_type(hint, words, items):
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return _of_type(args[0], words, items)
    if origin is typing.Literal:
        return args[0]
    if origin in (list, tuple):
        return origin([_of_type(args[0], words, min(items, 2))] * items)
    if origin:
        return {f"{words}{n}": _of_type(args[-1], words, 1) for n in range(items)}
    if dataclasses.is_dataclass(hint):
        return example(hint, words, items)
    if isinstance(hint, enum.EnumType):
        return next(iter(hint))
    plain = {int: 7, float: 0.5, bool: True, Decimal: Decimal("2.5"), Path: Path(words)}
    return (plain | {datetime: datetime(2030, 1, 2, tzinfo=UTC)}).get(hint, words)
