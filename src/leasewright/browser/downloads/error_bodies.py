"""Recognises the errors that sites send with status 200: in JSON, in XML or in plain words."""

import json
import re
from typing import Any

from leasewright.model.secrets import MASK

LONGEST = 64 * 1024
_LONGEST_SENTENCE = 300

_WORDS = re.compile(
    r"""^\W*(?:(?:fatal\ |server\ |internal\ )?error|err|exception|fail(?:ed|ure)|fehler|erreur)
        \s*(?:[:!.-]|\d{3}\b|$)
    | ^\W*[45]\d\d\W+[a-z]+(?:\ [a-z]+)*\W*$
    | ^\W*(?:unauthori[sz]ed|unauthenticated|forbidden|expired)\b(?!\w*[,;\t]\w)
    | \b(?:(?:please|must|need\ to)\ (?:be\ )?(?:sign|log)(?:ged|ed)?\W?in
        | (?:sign|log)\W?in\ (?:again|required|first|to\ continue)
        | (?:session|token|link|url|export|download|file|request|signature)
          \ (?:has\ |is\ |was\ )?(?:expired|ended|failed|invalid|timed\ out|not\ ready|no\ longer)
        | invalid\ (?:or\ expired\ )?(?:session|token|signature|request|credentials|api\ key)
        | (?:access|permission)\ (?:is\ )?denied | authentication\ (?:required|failed|credentials)
        | not\ (?:found|authori[sz]ed|authenticated|allowed|(?:logged|signed)\ in)
        | (?:been|are)\ (?:logged|signed)\ out | no\ such\ (?:file|key) | do\ not\ have\ permission
        | too\ many\ requests | (?:rate\ limit|quota|limit)\ (?:exceeded|reached)
        | insufficient\ (?:credits?|funds|balance) | try\ again | went\ wrong | error\ occurred
        | internal\ server\ error | (?:service|temporarily)\ unavailable | bad\ (?:request|gateway)
        | (?:is\ |still\ )being\ (?:prepared|generated|processed) | (?:under|for)\ maintenance
    )\b""",
    re.I | re.X,
)
_CRASH = re.compile(r"\s*(Traceback \(most recent|(PHP )?(Fatal|Parse) error:|[\w.]+Exception: )")
_XML_ERROR = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*)?(?:<(?:\w+:)?Envelope\b.*?<(?:\w+:)?Body\b[^>]*>\s*)?"
    r"<(?:\w+:)?(?:errors?|error_?response|fault|(?:service)?exception(?:report)?)[\s>/]"
    r"|\s*(?:<\?xml[^>]*>\s*)?<\w+>\s*<(?:status>\s*(?:error|fail)|success>\s*false|errors?>\s*[a-z])",
    re.I | re.S,
)
_EXCERPT = 100
_TOKEN = re.compile(r"[\w.~+/=%-]{20,}", re.ASCII)
_LAST_WORD = re.compile(r"[\w.~+/=%-]*$", re.ASCII)
_TAG = re.compile(r"<[^<>]*>")
# Some APIs put this before their JSON, so that no script tag can read it.
_GUARD = re.compile(r"\s*(?:\)\]\}',?|while ?\(1\);|for ?\(;;\);)?")

# The keys of an API's envelope, in lower case and without separators.
_ERROR_KEY = re.compile(r"err(or)?s?(msg|message|description|text|code|no|type)?|exception|fault")
_TEXT_KEY = re.compile(r"(status|ret)?(message|msg)s?|details?|reason|title|description|info")
_CODE_KEY = re.compile(r"(status|ret|result|http)?code|status|state|ret|result")
_OTHER_KEY = re.compile(
    r"ok|success|data|type|instance|path|time(stamp)?|hint|extensions|meta|jsonrpc|id|trace|stack"
    r"|(request|trace|correlation|log)id|retry(after|able)?|(docs?|documentation|login|redirect).*"
)
_GOOD_WORDS = {"", "ok", "success", "done"}
_BAD_STATES = re.compile(r"[45]\d\d|err.*|fail.*|unauth.*|forbidden|denied|expired|invalid.*")
_UNFINISHED = re.compile(r"pending|processing|queued|not[_ ]?ready|being \w+ed", re.I)


def error_in(text: str, *, final: bool = False) -> str | None:
    """What it says, if the whole text is an error and nothing more.

    With `final`, not if it may only mean that the file is yet to come.
    """
    text = text.strip()
    if len(text) > LONGEST or (final and _UNFINISHED.search(text)):
        return None
    if (value := json_in(text)) is not None:
        return text if _is_envelope_of_error(value, final) else None
    if _XML_ERROR.match(text):
        return " ".join(_TAG.sub(" ", text).split()) or text
    lines = [line for line in text.splitlines() if line.strip()]
    short = len(text) <= _LONGEST_SENTENCE and len(lines) <= 3 and not _is_table(lines)
    return " ".join(text.split()) if _CRASH.match(text) or (short and _WORDS.search(text)) else None


def excerpt(text: str) -> str:
    """A site's words for an error, without what may be a token. No mask knows half a secret."""
    text = _TOKEN.sub(MASK, text.strip()[:LONGEST])
    return repr(text if len(text) <= _EXCERPT else _LAST_WORD.sub("", text[:_EXCERPT]) + "…")


def json_in(text: str) -> Any:
    """The object, array or string that the whole text is, or None."""
    guard = _GUARD.match(text)
    try:
        value = json.loads(text[guard.end() if guard else 0 :])
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list | str) else None


def _is_table(lines: list[str]) -> bool:
    """Or a header with no rows. A sentence has a space after its comma."""
    if len(lines) == 1:
        return bool(re.search(r"[,;]\S|\t", lines[0]))
    return any(all(mark in line for line in lines) for mark in ",;\t") or "-->" in "".join(lines)


def _is_envelope_of_error(value: Any, final: bool) -> bool:
    if isinstance(value, str):
        return len(value) <= _LONGEST_SENTENCE and bool(_WORDS.search(value))
    if isinstance(value, list):
        # As Salesforce and tRPC answer. A list of failed records has more than one, or an id.
        lone = value[0] if len(value) == 1 else None
        return isinstance(lone, dict) and "id" not in lone and _is_envelope_of_error(lone, final)
    fields = {re.sub(r"[\W_]", "", key).lower(): each for key, each in value.items()}

    def under(keys: re.Pattern[str]) -> list[Any]:
        return [each for key, each in fields.items() if keys.fullmatch(key)]

    patterns = (_ERROR_KEY, _TEXT_KEY, _CODE_KEY, _OTHER_KEY)
    rest = [each for key, each in fields.items() if not any(p.fullmatch(key) for p in patterns)]
    contents = [*rest, fields.get("data"), fields.get("result")]
    if len(rest) * 2 > len(fields) or any(map(_has_records, contents)):
        return False
    codes = [str(each).lower() for each in under(_CODE_KEY) if isinstance(each, int | str)]
    texts = [each for each in under(_TEXT_KEY) if isinstance(each, str)]
    return (
        any(each and each != "0" for each in under(_ERROR_KEY))
        or any(fields.get(key) is False for key in ("ok", "success", "status"))
        or any(_BAD_STATES.fullmatch(code) for code in codes)
        or any(_WORDS.search(each) for each in texts)
        # A record of its own may have a code, a title or a state too.
        or (not rest and any(_UNFINISHED.fullmatch(code) for code in codes))
        or (not (rest or final) and _is_complaint(fields) and any(map(_is_bad_number, codes)))
    )


def _has_records(value: Any) -> bool:
    if isinstance(value, dict):
        return any(each is not None and key != "status" for key, each in value.items())
    return isinstance(value, list) and bool(value)


def _is_complaint(fields: dict[str, Any]) -> bool:
    said = [str(each).lower() for key, each in fields.items() if key.endswith(("message", "msg"))]
    return bool(said) and not fields.get("data") and _GOOD_WORDS.isdisjoint(said)


def _is_bad_number(code: str) -> bool:
    """APIs give 0, 1, 200 or 20000 for success."""
    return bool(re.fullmatch(r"-?\d+", code)) and code not in ("0", "1") and code[0] != "2"
