"""What the site remembers. Times are `time.time()`."""

import hashlib
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

Outcome = Literal["done", "failed", "moderated"]


@dataclass
class Draft:
    workspace: str
    prompt: str = ""
    reference: bytes = b""
    reference_name: str = ""
    kind: str = "image"
    seconds: int = 1
    pictures: int = 1


@dataclass
class Account:
    name: str
    drafts: dict[str, Draft] = field(default_factory=dict)
    # What the bare submit address sends. All of an account's tabs share it: that is the hazard.
    current: Draft | None = None

    def draft(self, workspace: str) -> Draft:
        return self.drafts.setdefault(workspace, Draft(workspace))


@dataclass(frozen=True)
class SignIn:
    time: float
    account: str


@dataclass(frozen=True)
class Entry:
    """A click on Continue, which opens the shared window."""

    time: float
    account: str
    workspace: str


@dataclass(frozen=True)
class Submission:
    """A click on Generate. `tab` is the workspace that the clicking tab had filled in."""

    id: int
    time: float
    ready_at: float
    account: str
    workspace: str
    tab: str
    prompt: str
    reference: bytes = field(repr=False)
    reference_name: str
    kind: str
    seconds: int
    pictures: int
    cost: Decimal
    unit: str
    outcome: Outcome  # how it will end

    @property
    def reference_digest(self) -> str:
        return hashlib.sha256(self.reference).hexdigest()

    @property
    def crossed(self) -> bool:
        """Whether a tab submitted another tab's input."""
        return self.tab != self.workspace


@dataclass(frozen=True)
class Booking:
    """A line of the ledger. The amount of a refund is positive too."""

    time: float
    account: str
    unit: str
    amount: Decimal
    submission: int
    kind: Literal["charge", "refund"]

    @property
    def taken(self) -> Decimal:
        return self.amount if self.kind == "charge" else -self.amount


@dataclass(frozen=True)
class Refusal:
    """A submission that got 402 or 429."""

    time: float
    account: str
    status: int
    prompt: str


@dataclass(frozen=True)
class Visit:
    """One request. A connection belongs to one browser, or to one Playwright driver."""

    time: float
    account: str | None
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str] = field(repr=False)
    connection: int
