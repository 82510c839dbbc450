"""Whether the one who is signed in is the one whom a profile is for."""

import re
from collections.abc import Callable
from typing import NamedTuple

from leasewright.model import limits
from leasewright.model.profile_state import Review
from leasewright.model.secrets import MASK
from leasewright.model.values import quoted

WRONG_USER = "it must be signed in as "
TWIN = "it is the same user as profile "
"""How the two reasons for review begin, so that the change which mends one can end it."""

_TOKEN = re.compile(r"(?=[\w+/=-]{0,15}\d)[\w+/=-]{16}|[\w+/=-]{24}", re.ASCII)


class User(NamedTuple):
    """Whom a check named."""

    text: str
    """It may be a secret, so it is only compared."""
    digest: str
    shown: str
    """The text, or the digest if the text may not be stored or shown."""
    site: str | None
    """None if the check ended on an error page, whose text is nobody's name."""

    def has(self, identity: str) -> bool:
        return identity == self.digest or _tidy(identity).casefold() == self.text.casefold()


def named_by(
    answer: object, site: str | None, redact: Callable[[str], str], digest: Callable[[str], str]
) -> User | None:
    """Who the check says is signed in, if it says. `digest` must be keyed."""
    if not (isinstance(answer, str) and (text := _tidy(answer))):
        return None
    plain = len(text) <= limits.IDENTITY_LENGTH and text.isprintable() and not _TOKEN.search(text)
    hidden = f"{MASK}({digest(text.casefold())[:16]})"
    return User(text, hidden, text if plain and redact(answer) == answer else hidden, site)


def objection(
    profile: str, identity: str | None, learned: bool, user: User | None
) -> Review | None:
    """Why a check's answer of "signed in" is not enough."""
    if identity is None or (user.has(identity) if user else learned):
        return None
    if user is None:
        return _unproven(profile, identity, "the check does not say who is. Have the check return")
    why = f"{WRONG_USER}{identity!r}, and is signed in as {user.shown!r}. "
    if not learned:
        return Review(
            f"{why}If that is now the right user, change the profile's identity.",
            f"Run: leasewright profile set {profile} --identity NAME",
        )
    return Review(
        f"{why}If that is now the right user, clear the profile's identity, which is the first "
        "name that the check returned. If the text changes by itself, have the check return only "
        "the user's name, or True.",
        f"To clear it: leasewright profile set {profile} --clear identity",
    )


def unchecked(profile: str, identity: str) -> Review:
    return _unproven(
        profile, identity, "the app has no check for it. Add an @app.check that returns"
    )


def twin(profile: str, older: str, account: str, identity: str) -> Review:
    return Review(
        f"{TWIN}{older}, {quoted(identity)} on the same site, but in another account, so their "
        f"jobs would run side by side. Give it the account {account}, or approve it if they are "
        "two users.",
        f"To join them: leasewright profile set {profile} --account {account}",
    )


def _unproven(profile: str, identity: str, trouble: str) -> Review:
    return Review(
        f"{WRONG_USER}{quoted(identity)}, and {trouble} the user's name as text, "
        "or clear the profile's identity.",
        f"To clear it: leasewright profile set {profile} --clear identity",
    )


def _tidy(text: str) -> str:
    return " ".join(text.split())
