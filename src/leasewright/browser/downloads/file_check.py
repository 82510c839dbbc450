"""Tells a finished download from the page, error or fragment that a site sent in its place."""

import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from leasewright.browser.downloads.error_bodies import error_in, excerpt, json_in
from leasewright.browser.downloads.responses import PAGE_TYPES, Answer


def _kinds(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Kinds of file, by extension.
_PAGES = _kinds("htm html xhtml shtml mht mhtml php asp aspx jsp cfm cgi do action vue svelte")
_BINARY = _kinds(
    "pdf png jpg jpeg gif webp avif heic tif tiff bmp psd mp4 m4v mov webm mkv avi mp3 m4a wav "
    "flac ogg opus aac zip gz tgz bz2 xz zst 7z rar tar docx xlsx pptx odt ods odp epub glb parquet"
)
_PICTURES = _kinds("png jpg jpeg gif webp avif heic tif tiff bmp psd")
_PROSE = _kinds("txt log md")
_MAY_BE_EMPTY = _kinds("txt csv tsv log md jsonl ndjson srt vtt")
_KNOWN = _BINARY | _MAY_BE_EMPTY | _kinds("json xml svg xls doc ppt rtf ics ofx qif stl obj bin")
_JSON = _kinds("json jsonl ndjson")
_XML = _kinds("xml svg xls doc ofx")
# What a file of that kind has near its start.
_MARKS = {
    kind: re.compile(mark, re.I)
    for kind, mark in {
        "json": r"\A\s*([\[{\"/)]|-?\d[\d.e+-]*\s*\Z|true|false|null)",
        "jsonl": r"\A\s*[\[{\"\d]",
        "ndjson": r"\A\s*[\[{\"\d]",
        "xml": r"\A\s*<",
        "svg": r"<(\w+:)?svg\b",
        "ics": r"BEGIN:VCALENDAR",
        "rtf": r"\{\\rtf",
        "ofx": r"OFX",
        "qif": r"^\s*!",
        "srt": r"-->",
        "vtt": r"WEBVTT",
    }.items()
}
# Many sites export a table or a letter as HTML that Office opens, and say so.
_OFFICE_TYPES = ("application/vnd.ms-excel", "application/msword")
_MESSAGE_TYPES = re.compile(r"text/|application/(.+\+)?(json|xml)")

CUT_SHORT = "the file stops short of its end"

_HEAD = 512 * 1024
_TAIL = 64 * 1024
_PROLOG = r"(?:\s|<\?.*?>|<!--.*?-->)*+"
_DOCUMENT = re.compile(_PROLOG + r"<(!doctype\s+html|html|head|body)[\s>]", re.I | re.S)
_FRAGMENT = re.compile(
    _PROLOG + r"<(title|meta|script|style|link|form|div|main|center|h\d|p|a|b|br|iframe)[\s>/]",
    re.I | re.S,
)
_MESSAGE = re.compile(r'\s*(\{\s*"|<\?xml|<Error>)')
_PASSWORD_FIELD = re.compile(r"<input\s[^<>]*type\s*=\s*[\"']?password", re.I)
_UNSEEN = re.compile(r"<(script|style)\b.*?</\1>|<[^<>]*>", re.I | re.S)
_PICTURE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.S)
# One line of words with a full stop, in whatever language, where no table has only that.
_SENTENCE = re.compile(r"\s*(?:(?:[^\s,;]++[,;]? )+[^\s,;]*[.!]|\w[^\n,;\t]*[。\uff01])\s*")
_SMALL = 16 * 1024
_NOT_IN_TEXT = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class Downloaded(NamedTuple):
    file: Path
    name: str
    """The site's name for it, unchecked."""
    link: str | None
    """The address that was asked for, if known."""
    answer: Answer | None
    """None for a file that the page made itself."""


class Finding(NamedTuple):
    suspect: bool = False
    """A site that has signed the profile out might send this."""
    fault: str | None = None
    """Why it is not the file that was asked for."""
    warning: str | None = None


def examine(got: Downloaded, name: str | None) -> Finding:
    """`name` is the one that the task gave, if any."""
    answer = got.answer or Answer()
    kind = _promised_kind(got, name)
    with got.file.open("rb") as file:
        head = file.read(_HEAD)
        if got.answer and answer.length is None and _is_cut(file, head):
            return Finding(fault=CUT_SHORT)
    if not head:
        allowed = kind in _MAY_BE_EMPTY and answer.type not in PAGE_TYPES
        return Finding(True, None if allowed else "the site sent an empty file")
    text = head.decode(
        "utf-16" if head[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "ignore"
    )
    if _DOCUMENT.match(text):
        return _judge_page(text, kind, answer)
    # Whatever the header says: many servers call everything HTML.
    if _NOT_IN_TEXT.search(text[:1024]) or "%PDF-" in text[:1024]:
        if _PICTURE.match(head) and kind in _KNOWN - _PICTURES - {"bin"}:
            return Finding(True, f"the site sent a picture in place of a .{kind} file")
        return Finding()
    if _is_loose_page(text, kind, answer):
        return _judge_page(text, kind, answer)
    return _judge_text(text, kind, answer)


def names_a_page(name: str | None) -> bool:
    return _extension(name or "") in _PAGES


def _judge_text(text: str, kind: str | None, answer: Answer) -> Finding:
    said, value = error_in(text), json_in(text)
    in_place = _in_place_of(kind)
    # A log may well be one line about an error.
    if said and not (kind == "log" and answer.attached and value is None):
        return Finding(True, f"the site sent an error {in_place}: {excerpt(said)}")
    if kind in _PROSE and isinstance(value, dict) and "json" in answer.type and not answer.attached:
        if not {"message", "msg", "detail"}.isdisjoint(value):
            return Finding(True, f"the site sent a message {in_place}: {excerpt(text)}")
    elif kind in _KNOWN - _PROSE - {"bin"}:
        other = (
            (isinstance(value, dict | list) and kind not in _JSON)
            or (text.lstrip().startswith("<?xml") and kind not in _XML)
            or (kind in _MARKS and text.strip() and not _MARKS[kind].search(text))
            or (len(text) < 300 and _SENTENCE.fullmatch(text))
        )
        if other:
            return Finding(True, f"the site sent other text {in_place}: {excerpt(text)}")
    if kind in _BINARY:
        if kind == "pdf" or _MESSAGE_TYPES.match(answer.type) or _MESSAGE.match(text):
            return Finding(True, f"the site sent text in place of a .{kind} file")
        return Finding(True, warning=f"holds text, which a .{kind} file does not")
    return Finding(suspect=answer.type in PAGE_TYPES or (answer.redirected and kind is None))


def _promised_kind(got: Downloaded, name: str | None) -> str | None:
    """The task's name for the file has the first word, then the address, then the site's name."""
    kind = _extension(name or "")
    if re.fullmatch(r"\d?[a-z][a-z\d]{0,11}", kind):
        return "html" if kind in _PAGES else kind
    address = urlsplit(got.link or "")
    in_path, in_name = _extension(unquote(address.path)), _extension(got.name)
    if known := [kind for kind in (in_path, in_name) if kind in _KNOWN]:
        return known[0]
    # Chromium adds .html to the name of any page, so that counts only if the site chose it.
    named = got.answer is None or got.answer.attached
    if "htm" in in_path or (named and "htm" in in_name):
        return "html"
    in_query = (_extension(value) for _, value in parse_qsl(address.query))
    return next((kind for kind in in_query if kind in _KNOWN), None)


def _extension(name: str) -> str:
    return PurePosixPath(name.strip().rstrip(". ")).suffix[1:].lower()


def _is_loose_page(text: str, kind: str | None, answer: Answer) -> bool:
    """Whether text that does not begin as an HTML document is a page all the same."""
    called_page = answer.type in PAGE_TYPES
    if _FRAGMENT.match(text):
        # Markdown and XML may begin with such a tag too.
        return called_page or kind not in ("md", "xml", "txt")
    if not called_page or answer.attached or text.lstrip().startswith(("{", "[", "<?xml", "<svg")):
        return False
    # Rows of data have several lines and no markup.
    return "\n" not in text.strip() or "</" in text


def _judge_page(text: str, kind: str | None, answer: Answer) -> Finding:
    if answer.redirected and _PASSWORD_FIELD.search(text):
        return Finding(True, "the site redirected to a page that asks for a password")
    if kind == "html" or (kind in ("xls", "doc") and answer.type in _OFFICE_TYPES):
        if (
            len(text) < _SMALL
            and not answer.attached
            and (said := error_in(_UNSEEN.sub(" ", text)))
        ):
            return Finding(True, f"the site sent an error page: {excerpt(said)}")
        return Finding(True)
    advice = 'If the page is what you want, pass a name such as name="page.html"'
    return Finding(True, f"the site sent a web page {_in_place_of(kind)}. {advice}")


def _in_place_of(kind: str | None) -> str:
    return f"in place of a .{kind} file" if kind else "in place of the file"


def _is_cut(file: BinaryIO, head: bytes) -> bool:
    """Without a length, a closed connection looks like the end. These formats mark their own."""
    size = file.seek(0, 2)
    file.seek(max(size - _TAIL, 0))
    if head.startswith(b"%PDF-"):
        return b"%%EOF" not in file.read()
    if head.startswith(b"\x89PNG\r\n"):
        return b"IEND" not in file.read()
    if head.startswith(b"PK\x03\x04"):
        return not zipfile.is_zipfile(file)
    if head.startswith(b"RIFF"):
        return size < int.from_bytes(head[4:8], "little") + 8 < 0x7FFF0000
    return head[4:8] == b"ftyp" and _ends_inside_a_box(file, size)


def _ends_inside_a_box(file: BinaryIO, size: int) -> bool:
    """An MP4 file is a row of boxes, and each begins with its length."""
    at = 0
    while at < size:
        file.seek(at)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        if length < 8 or not header[4:8].isalnum():
            return False  # It runs to the end of the file, or is no box.
        at += length
    return at > size
