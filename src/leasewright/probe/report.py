"""What the page probe saw, and what follows from it. It holds names and markers, never values."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from leasewright.model.record_marks import shows

Verdict = Literal["isolated", "shared", "inconclusive"]
Channel = Literal[
    "field", "page", "cookies", "local_storage", "session_storage", "indexed_db", "server"
]
# "submit" is a lock over `enter` and `submit`; "configure" covers filling in the page too.
LockScope = Literal["none", "submit", "configure"]

# A cautious start, below the six connections that a browser opens to one origin.
ISOLATED_TABS = 4

_PLACES: dict[Channel, str] = {
    "field": "the field",
    "page": "the page",
    "cookies": "the cookie",
    "local_storage": "local storage under",
    "session_storage": "session storage under",
    "indexed_db": "the IndexedDB store",
    "server": "the server's answer to",
}


@dataclass(frozen=True, slots=True)
class Sighting:
    """The marker written in tab `writer` turned up in tab `reader`."""

    marker: str
    writer: str
    reader: str
    channel: Channel
    name: str
    when: str

    @property
    def shared(self) -> bool:
        return self.writer != self.reader

    @property
    def harmful(self) -> bool:
        return self.shared and self.channel == "field"

    @property
    def place(self) -> str:
        # The site chose the name, so it is quoted and its control characters are escaped.
        return _PLACES[self.channel] + (f" {self.name[:120]!r}" if self.name else "")

    def __str__(self) -> str:
        whose = f"tab {self.writer}'s" if self.shared else "its own"
        return f"Tab {self.reader} had {whose} marker {self.marker} in {self.place} {self.when}."


@dataclass(frozen=True, slots=True)
class Redirect:
    """A tab ended up elsewhere. It is `late` if that happened after the page had loaded."""

    tab: str
    source: str
    target: str
    late: bool

    def __str__(self) -> str:
        target = "another query or fragment" if self.target == self.source else repr(self.target)
        late = ", after the page had loaded" if self.late else ""
        return f"Tab {self.tab} was sent from {self.source!r} to {target}{late}."


@shows("verdict", "field", if_set=["shared"], counted=["doubts"])
@dataclass(frozen=True, slots=True)
class PageReport:
    url: str
    field: str
    by_workspace: bool
    sightings: tuple[Sighting, ...]
    redirects: tuple[Redirect, ...]
    doubts: tuple[str, ...]
    not_put_back: tuple[str, ...]

    @property
    def verdict(self) -> Verdict:
        if self.harmful:
            return "shared"
        return "inconclusive" if self.doubts else "isolated"

    @property
    def shared(self) -> list[Channel]:
        """The channels in which one tab could see another's input, harmless or not."""
        seen = {sighting.channel for sighting in self.sightings if sighting.shared}
        return [channel for channel in get_args(Channel) if channel in seen]

    @property
    def harmful(self) -> list[Sighting]:
        """The times that one tab's input reached another's field."""
        return [sighting for sighting in self.sightings if sighting.harmful]

    @property
    def tabs(self) -> int:
        return ISOLATED_TABS if self.verdict == "isolated" else 1

    @property
    def lock_scope(self) -> LockScope:
        # Never "none": only real submissions can show that.
        return "submit" if self.verdict == "isolated" else "configure"

    @property
    def advice(self) -> list[str]:
        advice = {
            "isolated": f"Use {self.tabs} tabs and fill this field in `configure`. Keep the lock "
            "over `enter` and `submit`: nothing was submitted, so that part is untested.",
            "shared": "Use 1 tab, or load the page and fill this field in `enter`, under the lock.",
            "inconclusive": "Use 1 tab until a probe gives a verdict.",
        }
        lines = [advice[self.verdict]]
        if self.verdict == "shared" and not self.by_workspace:
            lines.append("If the site's address can name a draft, probe it with {workspace} there.")
        if "page" in self.shared:
            lines.append("A page can show another job's input, so match receipts to a marker.")
        if any(redirect.late for redirect in self.redirects):
            lines.append("The site moves tabs after they load. Wait for that before filling in.")
        return lines

    def to_json(self) -> dict[str, Any]:
        def evidence(sighting: Sighting) -> dict[str, Any]:
            flags = {"shared": sighting.shared, "harmful": sighting.harmful}
            return asdict(sighting) | flags | {"text": str(sighting)}

        return {
            "verdict": self.verdict,
            "url": self.url,
            "field": self.field,
            "shared": self.shared,
            "harmful": [evidence(sighting) for sighting in self.harmful],
            "evidence": [evidence(sighting) for sighting in self.sightings],
            "redirects": [asdict(redirect) for redirect in self.redirects],
            "doubts": list(self.doubts),
            "not_put_back": list(self.not_put_back),
            "tabs": self.tabs,
            "lock_scope": self.lock_scope,
            "advice": self.advice,
        }

    def lines(self) -> list[str]:
        """The report as plain text. Print it with markup off."""
        sections: dict[str, list[Any]] = {
            "Doubts": list(self.doubts),
            "Harmful": self.harmful,
            "Shared": [s for s in self.sightings if s.shared and not s.harmful],
            "Seen by the tab that wrote it": [s for s in self.sightings if not s.shared],
            "Redirects": list(self.redirects),
            "Not put back": list(self.not_put_back),
            "Advice": self.advice,
        }
        lines = [f"Verdict: {self.verdict}"]
        for title, items in sections.items():
            if items:
                lines += ["", f"{title}:", *(f"  {item}" for item in items)]
        return lines


def address(url: str) -> str:
    """A URL without the parts that may hold a password or a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.partition(';')[0]}"
