"""Looks for a person's words in text and in JSON, in any letter case and either database.

A pattern decides, and is written so that Python and PostgreSQL read it alike. A looser `LIKE`
comes before it, since that is far quicker at passing over the rows that do not have the words.
"""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, and_, or_, select, true

from leasewright.model.secret_arguments import SEALED
from leasewright.store import scope
from leasewright.store.db.schema import batch_rows, batches, jobs
from leasewright.store.db.transaction import Tx

_LONGEST_PATTERN = 200
# Neither case of these leads back to the other.
_ALIKE = (("i", "I", "\u0130", "\u0131", "i\u0307"), ("ss", "sS", "Ss", "SS", "ß", "\u1e9e"))

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_OUTSIDE_STRINGS = rf'^[^"]*(?:{_STRING}[^"]*)*'
# A string from its start up to any place that is not in the middle of an escape.
_INTO_STRING = r'"[^"\\]*(?:\\(?:u....|[^u])[^"\\]*)*'
_REST_OF_VALUE = rf"{_STRING[1:]}(?:[^:]|$)"
_NOT_SEALED = rf'(?!"{re.escape(SEALED)}[A-Za-z0-9_=-]*\)")'
# A workbook's cell is a list, with its text first and then how Excel stores and formats it.
_TO_A_CELL = rf'^\[(?:[^"\[]|{_STRING}|\[(?:[^"\]]|{_STRING})*\])*\[?'
_BARE_VALUE = re.compile(r"[-+.\d]+|true|false", re.ASCII | re.IGNORECASE)


def in_jobs(tx: Tx, words: str) -> ColumnElement[bool]:
    """Only in what the caller could read anyway, or a search would be a way to guess the rest."""
    tests = [in_text(column, words) for column in jobs.c["task", "key", "workspace", "batch"]]
    tests += [_in_values(column, words) for column in jobs.c["args", "receipt"]]
    tests.append(_in_fields(jobs.c.files, "name", words))
    tests.append(_in_fields(jobs.c.error, "message|selector|url", words))
    tests.append(_in_its_row(tx, words))
    return or_(*tests)


def in_text(column: Any, words: str) -> ColumnElement[bool]:
    return _contains(column, words, str, is_json=False)


def _in_values(column: Any, words: str) -> ColumnElement[bool]:
    """Not in the names of fields, nor in an encrypted argument."""

    def pattern(letters: str) -> str:
        in_string = f"{_NOT_SEALED}{_INTO_STRING}{letters}{_REST_OF_VALUE}"
        bare = f"|{letters}" if _BARE_VALUE.fullmatch(words) else ""
        return f"{_OUTSIDE_STRINGS}(?:{in_string}{bare})"

    return _contains(column, words, pattern)


def _in_fields(column: Any, names: str, words: str) -> ColumnElement[bool]:
    return _contains(
        column, words, lambda letters: f'[{{ ,]"(?:{names})": ?{_INTO_STRING}{letters}'
    )


def _in_its_row(tx: Tx, words: str) -> ColumnElement[bool]:
    """A row's key is one of its cells. The stored key is no use: it has no mask for a secret."""
    found = _contains(
        batch_rows.c.cells, words, lambda letters: _TO_A_CELL + _INTO_STRING + letters
    )
    # Not EXISTS, for which PostgreSQL may search every row before it gives the first job.
    its = select(true()).where(batch_rows.c.batch == jobs.c.batch, batch_rows.c.row == jobs.c.row)
    tests = [jobs.c.batch.is_not(None), its.where(found).correlate(jobs).scalar_subquery()]
    if tx.scope is not None:
        whole = select(batches.c.name).where(scope.batches(tx)).correlate(None)
        tests.append((jobs.c.batch + "").in_(whole))
    return and_(*tests)


def _contains(
    column: Any, words: str, pattern: Callable[[str], str], *, is_json: bool = True
) -> ColumnElement[bool]:
    letters = re.findall("(?s)[sS][sS]|i\u0307|.", unicodedata.normalize("NFC", words))
    forms = [_forms(letter, is_json) for letter in letters]
    tests = [column.ilike(f"%{''.join(map(_loosely, forms))}%", escape="/")]
    for start in range(0, len(forms), _LONGEST_PATTERN):
        some = forms[start : start + _LONGEST_PATTERN]
        exact = "".join(f"(?:{'|'.join(sorted(map(re.escape, each)))})" for each in some)
        if words.isascii():
            # A database in an old encoding refuses a statement with a letter that it lacks.
            exact = exact.encode("ascii", "backslashreplace").decode()
        elif is_json:
            # `LIKE` passes most rows then, and the letters alone are quicker than the pattern.
            tests.append(column.regexp_match(exact))
        tests.append(column.regexp_match(pattern(exact)))
    return and_(*tests)


def _loosely(forms: set[str]) -> str:
    """A letter for `LIKE`, which can be trusted only with the two cases of ASCII."""
    first, *others = {each.lower() for each in forms}
    return "%" if others or not first.isascii() else re.sub("[%_/]", r"/\g<0>", first)


def _forms(letter: str, is_json: bool) -> set[str]:
    """Each way in which it may be stored: the databases fold only ASCII for certain."""
    upper = letter.upper()
    cases = {letter, upper, letter.lower(), upper.lower(), f"A{upper}".lower()[1:]}
    cases.update(*(alike for alike in _ALIKE if letter in alike))
    cases |= {unicodedata.normalize("NFD", each) for each in cases}
    if not is_json:
        return cases
    return {json.dumps(each, ensure_ascii=only)[1:-1] for each in cases for only in (True, False)}
