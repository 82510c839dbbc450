"""Works out what a cell's number format makes its value say.

Decoration, such as a currency, a unit or a percent sign, is left off, so that a number stays one.
What changes the meaning is applied: rounding, a code's zeros and letters, and words.
"""

import operator
import re
import unicodedata
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal

# Excel has these built in for East Asian and Thai locales, so a file gives only their ids.
# Some are a date in one locale and a time in another, which the value settles.
LOCAL_FORMATS = {
    **dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 75), 81], "yyyy-mm-dd"),
    **dict.fromkeys([32, 33, 75, 76, 78, 80], "h:mm:ss"),
    77: "yyyy-mm-dd h:mm",
    79: "[h]:mm:ss",
    59: "0",
    60: "0.00",
    61: "#,##0",
    62: "#,##0.00",
    67: "0%",
    68: "0.00%",
}

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"?|\\(?P<escaped>.)|(?P<padding>[_*].)|\[(?P<bracket>[^\]]*)\]?'
    r"|(?P<mark>general|e[-+]|[0#?.,%@/;])|.",
    re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<>": operator.ne,
}
_LITERAL = "'"
_DIGITS = "0#?G"
_HIDDEN = "its number format hides the value. Give it another format, or clear it."
_SCALED = (
    "its number format shows the value in thousands or millions, so either could be meant. "
    "Give it another format."
)


class Unclear(Exception):
    """The format leaves open what the cell means. The message says what to do."""


@dataclass
class _Section:
    """One of the parts between a format's semicolons."""

    shape: str = ""
    """A character for each piece: its mark, or `_LITERAL`."""
    texts: list[str] = field(default_factory=list)
    """What each literal piece shows, and "" for the others."""
    condition: tuple[str, Decimal] | None = None
    is_money: bool = False
    has_letters: bool = False
    """Outside quotes, where they are the parts of a date, or another language's "General"."""

    def add(self, mark: str, text: str = "") -> None:
        self.shape += mark
        self.texts.append(text)
        self.is_money |= any(unicodedata.category(each) == "Sc" for each in text)

    def settle(self) -> None:
        """Works out, once it is whole, what it does to every number."""
        shape, texts = self.shape, self.texts
        places = [index for index, mark in enumerate(shape) if mark in _DIGITS]
        self.words = None if places or self.has_letters else "".join(texts).strip()
        self.scales = bool(re.search(r"[0#?],+(?![0#?,])", shape))
        self.decimals = None
        if places and not re.search("[GE/]", shape):
            fraction = shape.partition(".")[2]
            self.decimals = len(re.findall("[0#?]", fraction)) + 2 * shape.count("%")
        self.is_code = bool(places and not self.is_money and not re.search("[.,%E/]", shape)) and (
            "0" in shape[: places[-1]]
            or bool("".join(texts[places[0] : places[-1]]).strip(" \xa0,.'\u2019"))
            or bool(re.search(r"[\w#]", "".join(texts[: places[0]])))
            or "".join(texts[places[-1] :]).strip().isdigit()
        )

    def code(self, digits: str) -> str:
        marks = [mark for mark in self.shape if mark in _DIGITS]
        left = list(digits.zfill(len("".join(marks).lstrip("#?G"))))
        shown = []
        for mark, text in zip(self.shape[::-1], self.texts[::-1], strict=True):
            if mark not in _DIGITS:
                shown.append(text)
                continue
            marks.pop()
            # The first place takes all the digits that are left.
            shown.append(left.pop() if marks and left else "".join(left))
        return "".join(reversed(shown)).strip()


class NumberFormat:
    def __init__(self, code: str) -> None:
        from openpyxl.styles.numbers import is_date_format, is_timedelta_format

        self.code = code
        sections = _sections(code or "General")
        last = sections[-1]
        self._text = sections.pop() if len(sections) > 3 or "@" in last.shape else None
        if last.is_money or last.has_letters or "G" in last.shape:
            self._text = None
        self._sections = sections or _sections("General")
        mask = re.sub(r'[\\"]', "", code.partition(";")[0])
        self._zeros = _sections(mask)[0] if re.fullmatch(r"0([0 -]*0)?", mask) else None
        self.is_duration = is_timedelta_format(code)
        # An era, a Buddhist year or a Japanese weekday may stand without any other part of a date.
        letters = "".join(each[0] for each in _TOKEN.finditer(code) if not each.lastgroup)
        self.is_local_date = not is_date_format(code) and bool(
            re.fullmatch(r"(g*e+|bb+|aaa+)\W*", letters, re.IGNORECASE)
        )
        self.is_date = is_date_format(code) or self.is_local_date

    def unformatted(self, value: float) -> str:
        """The number as release 1.1 read it: whole, and padded only by a format of zeros."""
        text = plain_number(value)
        return self._zeros.code(text) if self._zeros and text.isdigit() else text

    def number(self, value: float) -> str:
        text = plain_number(value)
        section = self._section_for(number := Decimal(text))
        if (words := section.words) is not None:
            # An accountant's zero is a dash, with or without a currency.
            if any(map(str.isalnum, words)) and (number or "-" not in words):
                return words
            if number:
                raise Unclear(_HIDDEN)
            return "0"
        if section.scales and number:
            raise Unclear(_SCALED)
        if section.decimals is not None and len(text.partition(".")[2]) > section.decimals:
            rounded = number.quantize(Decimal(10) ** -section.decimals, ROUND_HALF_UP)
            text = format(rounded.normalize(), "f") if rounded else "0"
        return section.code(text) if section.is_code and text.isdigit() else text

    def text(self, text: str) -> str:
        if not (section := self._text) or not text.strip():
            return text
        if "@" not in section.shape:
            raise Unclear(_HIDDEN)
        if section.shape.count("@") > 1 or not "".join(section.texts).strip():
            return text
        at = section.shape.index("@")
        return "".join([*section.texts[:at], text, *section.texts[at:]]).strip()

    def _section_for(self, number: Decimal) -> _Section:
        *earlier, last = self._sections
        unsaid = [">" if len(earlier) > 1 else ">=", "<", "="]
        for section, default in zip(earlier, unsaid, strict=False):
            sign, limit = section.condition or (default, Decimal(0))
            if _COMPARE[sign](number, limit):
                return section
        if last.condition and not _COMPARE[last.condition[0]](number, last.condition[1]):
            return _sections("General")[0]
        return last


def plain_number(value: float) -> str:
    # Excel shows 15 digits. What follows them is binary noise, as in 0.30000000000000004.
    return str(value) if isinstance(value, int) else format(Decimal(f"{value:.15g}"), "f")


def _sections(code: str) -> list[_Section]:
    sections = [_Section()]
    for token in _TOKEN.finditer(code):
        section, text = sections[-1], token[token.lastgroup or 0]
        if token.lastgroup == "bracket":
            section.is_money |= bool(re.match(r"\$[^-]", text))
            if condition := _CONDITION.fullmatch(text):
                section.condition = condition[1], Decimal(condition[2])
        elif token[0] == ";":
            sections.append(_Section())
        elif token.lastgroup == "mark":
            section.add(text[0].upper())
        elif token.lastgroup != "padding":
            section.add(_LITERAL, text)
            section.has_letters |= not token.lastgroup and text.isascii() and text.isalpha()
    for section in sections:
        section.settle()
    return sections
