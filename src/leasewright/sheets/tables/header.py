"""Find a table's header under any title, and with it the separator of a text file.

Taking a row of data for the header would drop the rows above it without a word. So rows are
skipped only on evidence that they are a title, and a toss-up is an error.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from leasewright.errors import InvalidInput

MAX_TITLE_ROWS = 20
MAX_ROW_CHARS = 4_000_000

Known = Mapping[str, Collection[str] | None]
"""The key of each name that a column may have, with the keys of its values if they are known."""

_SAMPLE_ROWS = MAX_TITLE_ROWS + 30
_SAMPLE_BYTES = 32 * 1024**2
_CELL_BYTES = 64
_NAME = re.compile(r"[^\W\d][^\s,;:]{0,63}(\s[^\s,;:]{1,64}){0,2}")
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060]")
_NUMBER = re.compile(r"[-+]?\d[\d.,/-]*")


@dataclass(slots=True)
class Record:
    """One row as the file has it. `number` counts spreadsheet rows and `line` lines of text."""

    number: int
    line: int
    cells: Sequence[str]

    @property
    def is_empty(self) -> bool:
        if any(map(str.strip, self.cells)):
            return False
        return not any(getattr(cell, "problem", None) for cell in self.cells)


def trim_header(name: str) -> str:
    """Drop stray spaces, and the invisible ones that come with pasted text."""
    return " ".join((name if name.isascii() else _INVISIBLE.sub("", name)).split())


def column_key(name: str) -> str:
    """What two headers have in common when they differ only in case or stray spaces."""
    return unicodedata.normalize("NFKC", trim_header(name)).casefold()


def describe_row(number: int, line: int) -> str:
    return f"row {number}" if number == line else f"row {number} (line {line})"


def describe_column(index: int, headers: Sequence[str] = ()) -> str:
    name = trim_header(headers[index]) if index < len(headers) else ""
    return f"column {index + 1}" + (f" ({quote(name)})" if name else "")


def quote(text: str) -> str:
    """Text from the file, short and harmless enough for a terminal."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def row_too_long(place: str) -> InvalidInput:
    return InvalidInput(
        f"{place} is longer than {MAX_ROW_CHARS:,} characters. Pass long text as a file argument."
    )


def take_sample(records: Iterable[Record]) -> list[Record]:
    """The first rows that are not empty: enough to find the header in."""
    sample, size = [], 0
    for record in records:
        if not record.is_empty:
            sample.append(record)
            size += sum(map(len, record.cells)) + _CELL_BYTES * len(record.cells)
            if len(sample) == _SAMPLE_ROWS or size > _SAMPLE_BYTES:
                break
    return sample


class _Role(Enum):
    TITLE = auto()
    HEADER = auto()
    UNSURE = auto()


class _Candidate:
    """A row under one separator, and the signs that it is a header."""

    def __init__(self, separator: str, sample: Sequence[Record], index: int, known: Known):
        self.separator, self.index, self.record = separator, index, sample[index]
        cells = self.record.cells
        self.names = [name for name in map(trim_header, cells) if name]
        self.width = len(self.names)
        self.after_gap = index > 0 and self.record.number > sample[index - 1].number + 1
        # A space after every comma is how sentences are written.
        self.spaced = self.width > 1 and all(cell[0] == " " for cell in cells[1:] if cell)
        self.reads_as_names = all(_NAME.fullmatch(name) for name in self.names)
        self.reads_as_identifiers = all(name.isidentifier() for name in self.names) and (
            not self.spaced or "".join(self.names).islower()
        )
        below = sample[index + 1 :]
        fitting = sum(
            len(row.cells) >= min(self.width, 2) and not "".join(row.cells[len(cells) :]).strip()
            for row in below
        )
        self.fits = 2 * fitting > len(below) or not below
        self.has_rows = bool(below)
        self.numeral = next(filter(_NUMBER.fullmatch, self.names), None)
        hits = {key: at for at, cell in enumerate(cells) if (key := column_key(cell)) in known}
        # Data can hold a known name too, but then none of that column's values stands under it.
        self.unproven = index > 0 and all(
            (values := known[key]) is not None
            and not any(column_key("".join(row.cells[at : at + 1])) in values for row in below)
            for key, at in hits.items()
        )
        self.hits = 0 if self.unproven and not self._is_styled_as_header() else len(hits)

    def _is_styled_as_header(self) -> bool:
        lower = self.reads_as_identifiers and all(name.islower() for name in self.names)
        capitalised = self.reads_as_names and all(name[0].isupper() for name in self.names)
        return not self.spaced and (lower or capitalised)

    @property
    def rank(self) -> tuple[int, ...]:
        is_table = self.width > 1 and self.fits
        set_apart = self.index == 1 and self.after_gap
        return self.hits, self.reads_as_names, is_table, self.width, set_apart, -self.record.line

    def role_of(self, above: "_Candidate") -> _Role:
        """What a row higher up is, if this one is to be the header."""
        narrower = above.width < self.width
        if above.reads_as_names and 0 < self.hits <= above.hits:
            return _Role.TITLE if narrower and self.after_gap else _Role.HEADER
        if self.hits:
            return self._role_above_known_names(above, narrower)
        if above.hits or not (self.reads_as_names and self.fits):
            return _Role.HEADER
        return self._role_of_narrower(above) if narrower else self._role_of_as_wide(above)

    def _role_above_known_names(self, above: "_Candidate", narrower: bool) -> _Role:
        if self.unproven and not (narrower or above.spaced or above.numeral):
            among_rows = self.index > 1 and not self.after_gap and self.width > 1
            return _Role.HEADER if among_rows or not self.has_rows else _Role.UNSURE
        if self.hits > 1 or not above.reads_as_identifiers or self._differs_in_script(above):
            return _Role.TITLE
        if narrower:
            is_table = self.reads_as_names and self.fits and not self.spaced
            return _Role.TITLE if is_table or self.after_gap else _Role.HEADER
        if self.index > 1:
            return _Role.HEADER
        return _Role.TITLE if self.after_gap else _Role.UNSURE

    def _role_of_narrower(self, above: "_Candidate") -> _Role:
        if not above.reads_as_identifiers or self._differs_in_script(above):
            return _Role.TITLE if self.has_rows or above.width == 1 else _Role.HEADER
        if self.spaced or above.width > 1 or self.index > 1:
            return _Role.HEADER
        return _Role.TITLE if self.after_gap else _Role.UNSURE

    def _role_of_as_wide(self, above: "_Candidate") -> _Role:
        if above.reads_as_identifiers or not self.reads_as_identifiers:
            return _Role.HEADER
        if not above.reads_as_names:
            return _Role.TITLE
        if not self.after_gap:
            return _Role.HEADER
        return _Role.TITLE if self.width == 1 else _Role.UNSURE

    def _differs_in_script(self, above: "_Candidate") -> bool:
        # Where words have no spaces between them, a whole title looks like one name.
        return "".join(self.names).isascii() and not "".join(above.names).isascii()


def find_header(
    source: str, samples: Mapping[str, Sequence[Record]], known: Known
) -> tuple[str, Record]:
    """Pick the separator and header, given the first non-empty rows under each separator."""
    readings = {
        separator: [
            _Candidate(separator, sample, index, known)
            for index in range(min(len(sample), MAX_TITLE_ROWS + 1))
        ]
        for separator, sample in samples.items()
    }
    if not all(readings.values()):
        raise InvalidInput(f"{source} is empty. It needs a header row, then one row for each item.")
    ranked = [row for reading in readings.values() for row in reading if row.width]
    ranked.sort(key=lambda row: (row.rank, len(row.record.cells)), reverse=True)
    for row in ranked:
        roles = {row.role_of(above): above for above in readings[row.separator][: row.index]}
        if _Role.HEADER in roles:
            continue
        if rival := roles.get(_Role.UNSURE):
            raise InvalidInput(
                f"{source}: cannot tell whether row {rival.record.number} "
                f"({quote(rival.names[0])}) is the header, or a title above the header in row "
                f"{row.record.number}. If it is a title, delete it. If it is the header, "
                "quote the values that hold separators, or put another row first."
            )
        _refuse_doubtful(source, row, ranked)
        return row.separator, row.record
    raise InvalidInput(f"{source} has no header row. Add one that names the columns.")


def _refuse_doubtful(source: str, header: _Candidate, ranked: Sequence[_Candidate]) -> None:
    place = f"{source}, row {header.record.number}"
    for other in ranked:
        if other.rank == header.rank and other is not header and header.width > 1:
            raise InvalidInput(
                f"{place}: both {header.separator!r} and {other.separator!r} could separate the "
                "columns. Use one of them, or name it on a first line such as sep=;"
            )
    if not header.hits and header.numeral:
        raise InvalidInput(
            f"{place} should be the header, but it holds the value {quote(header.numeral)}. "
            "Start the file with a row that names the columns."
        )
