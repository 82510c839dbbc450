"""Holds a long list of records outside the memory, for as long as one command needs it.

The records may have secrets in them. So the file has no name, which lets it go even if the process
is killed, and it is encrypted with a key that is never stored.
"""

import pickle
import secrets
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, repeat
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

from leasewright.blobs.cipher import Cipher
from leasewright.blobs.disk import disk_errors

T = TypeVar("T")

PART_ITEMS = 1_000
PART_BYTES = 2 * 1024**2
MEMORY_BYTES = 4 * 1024**2

_PURPOSE = "spooled rows"
_ACTION = "keep the rows in the temporary folder"
_APART = "\0"
_COMPARABLE = (str, int, float, bool, frozenset)


class Spool(Sequence[T]):
    """Read it from the start towards the end, since only the part last read is at hand.

    `size_of` gives about the bytes of an item, where those may be many.
    """

    def __init__(self, items: Iterable[T], size_of: Callable[[T], int] | None = None) -> None:
        self._file = SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        # For each part, the index of its first item, and its place in the file or its items.
        self._starts: list[int] = []
        self._places: list[tuple[int, int] | list[T]] = []
        self._length = size = 0
        part: list[T] = []
        try:
            for item in items:
                if len(part) == PART_ITEMS or size > PART_BYTES:
                    self._add(part, self._write(part))
                    part, size = [], 0
                part.append(item)
                size += size_of(item) if size_of else 0
        except BaseException:
            self.close()
            raise
        self._start, self._part = self._length, part
        self._add(part, part)

    def close(self) -> None:
        # It may try once more to write what a full disk has refused.
        with suppress(OSError):
            self._file.close()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if index >= self._start:
            try:
                return self._part[index - self._start]
            except IndexError:
                pass
        if not 0 <= index < self._length:
            raise IndexError(index)
        number = bisect_right(self._starts, index) - 1
        self._start, self._part = self._starts[number], self._read(self._places[number])
        return self._part[index - self._start]

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.parts())

    def parts(self) -> Iterator[list[T]]:
        return map(self._read, self._places)

    @cached_property
    def _cipher(self) -> Cipher:
        return Cipher(secrets.token_hex(32))

    def _add(self, part: list[T], place: tuple[int, int] | list[T]) -> None:
        self._starts.append(self._length)
        self._places.append(place)
        self._length += len(part)

    def _write(self, part: list[T]) -> tuple[int, int] | list[T]:
        try:
            data = pickle.dumps(_by_field(part), pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, AttributeError, TypeError):
            # A program's own objects may be among the arguments.
            return part
        with disk_errors(_ACTION):
            return self._file.tell(), self._file.write(self._cipher.seal(data, _PURPOSE))

    def _read(self, place: tuple[int, int] | list[T]) -> list[T]:
        if isinstance(place, list):
            return place
        with disk_errors(_ACTION):
            self._file.seek(place[0])
            sealed = self._file.read(place[1])
        # Only what this object wrote can be unsealed.
        return [*_by_item(*pickle.loads(self._cipher.unseal(sealed, _PURPOSE)))]


def _by_field(items: Sequence[Any]) -> tuple[Any, Any]:
    """Records as a list for each field, with one value for a field in which all are alike.

    That is pickled and read back in a fraction of the time that the records would take.
    """
    first = items[0]
    if (not first or type(first) in _COMPARABLE) and items.count(first) == len(items):
        return repeat, (first, len(items))
    if type(first) is str:
        with suppress(TypeError):
            if (text := _APART.join(items)).count(_APART) == len(items) - 1:
                return str, text
    names = getattr(first, "__match_args__", ())
    if names and len({*map(type, items)}) == 1:
        return type(first), [_by_field([*map(attrgetter(name), items)]) for name in names]
    return None, items


def _by_item(kind: Any, packed: Any) -> Iterable[Any]:
    if kind is repeat:
        return repeat(*packed)
    if kind is str:
        return str.split(packed, _APART)
    return map(kind, *(_by_item(*field) for field in packed)) if kind else packed
