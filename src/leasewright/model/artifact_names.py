"""Gives each of a job's files a name of its own, so that none replaces another by accident."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from leasewright.model.records import Phase
from leasewright.model.secret_arguments import Sealer
from leasewright.model.values import safe_file_name

# As in a date or an invoice's number. Any other slash ends a folder, which is dropped.
_SLASH_IN_NUMBER = re.compile(r"(?<=\d)/(?=\d)")


class Named(NamedTuple):
    """An artifact, and how it came by its name."""

    name: str
    sha256: str
    given: str | None
    """The name as the task spelled it, or None if the site chose it."""
    phase: str | None
    """None if the release that stored it did not say."""


def plain_name(wanted: str, copy: int = 1) -> str:
    return safe_file_name(_SLASH_IN_NUMBER.sub("_", wanted), f" ({copy})" if copy > 1 else "")


def hidden_tag(cipher: Sealer | None, wanted: str) -> str:
    """What stands for a secret in this name. It keeps two such files apart, and finds each."""
    assert cipher
    digest = hashlib.sha256(wanted.encode(errors="replace")).hexdigest()
    return f"hidden-{cipher.keyed(digest)[-12:]}"


class ArtifactNames:
    def __init__(self, stored: Iterable[Named] = ()) -> None:
        self._taken = {folded(each.name): each for each in stored}
        self.fresh: set[str] = set()
        """The names that this call of the phase has used."""

    def take(self, wanted: str, sha256: str, phase: str, *, given: bool, replace: bool) -> str:
        """The name to store a file under. With `replace`, that of one which was named alike."""
        new = Named("", sha256, wanted if given else None, phase)
        for copy in itertools.count(1):
            new = new._replace(name=plain_name(wanted, copy))
            if (old := self._taken.get(folded(new.name))) is None:
                break
            if self._supersedes(new, old) or (replace and wanted == (old.given or old.name)):
                new = new._replace(name=old.name)
                break
        self._taken[folded(new.name)] = new
        self.fresh.add(new.name)
        return new.name

    def _supersedes(self, new: Named, old: Named) -> bool:
        if old.phase is None:
            return new.name == old.name
        if new.given != old.given:
            return False
        if old.name in self.fresh:
            return new.given is not None and new.sha256 == old.sha256
        # A phase runs again to redo its work, but each poll may find another part of the result.
        redone = new.phase == old.phase and (new.given is not None or new.phase != Phase.POLL)
        return redone or new.sha256 == old.sha256


def folded(name: str) -> str:
    """Equal for two names that are one file on macOS or Windows."""
    return unicodedata.normalize("NFD", name).casefold()
