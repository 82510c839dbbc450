"""Keeps the text of a site or a sheet from being more than text in a message.

Apprise escapes for the format that it believes a service to have. But Discord, Mattermost and
Linux desktops read markup in "text" too, and no escape stops `@everyone`. So outside mail, each
character that some service acts on is replaced by one that only looks like it.
"""

import re
import unicodedata

from leasewright.model.secrets import redact
from leasewright.model.values import clip

_JOINERS = "\u200c\u200d"
_QUERY = re.compile(r"(\bhttps?://[^\s?#]*)[?#][^\s)\"']*")
_LOOK_ALIKES = dict(
    zip(
        "<>[]*`~|\\_@&:/#",
        "\u2039\u203a\u27e6\u27e7\u2217\u02cb\u223c\u2223\u2216\uff3f\uff20\uff06\u2236\u2215\uff03",
        strict=True,
    )
)
_ACTIVE = re.compile(
    r"""[<>\[\]*`~|\\]
    | (?<![^\W_])_ | _(?![^\W_])                    # emphasis, but not a name_like_this
    | (?<![a-z0-9])@ | @(?=everyone|here|channel|all\b|room)
    | &(?=\#?\w+;)
    | :(?=//|[\w+-]+:(?<!\d:))                      # a link, or an :emoji:
    | (?<!\S)[/\#](?=\w)                            # a bot's /command, or a #channel
    """,
    re.VERBOSE | re.IGNORECASE,
)


def one_line(text: str, length: int) -> str:
    """It cannot pass for a line of ours, turn the writing around, or bring a URL's token."""
    shown = "".join(
        each
        for each in " ".join(redact(text).split())
        if each in _JOINERS or unicodedata.category(each) not in ("Cc", "Cf", "Cs")
    )
    return clip(_QUERY.sub(r"\1", shown), length)


def without_markup(text: str) -> str:
    return _ACTIVE.sub(lambda found: _LOOK_ALIKES[found[0]], text)
