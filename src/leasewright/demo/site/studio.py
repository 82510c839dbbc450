"""Takes, charges for and ends renders, whichever page asked for them."""

import math
import threading
import time
from collections import defaultdict
from decimal import Decimal
from typing import Any

from leasewright.demo.site.books import CREDITS, Amount, Books, Price, as_number, exact
from leasewright.demo.site.records import Booking, Draft, Outcome, Refusal, Submission

KINDS = ("image", "video")


class Refused(Exception):
    """The site takes nothing, and answers with this status."""

    def __init__(self, status: int, problem: str, retry_after: int | None = None) -> None:
        super().__init__(problem)
        self.status = status
        self.headers = {} if retry_after is None else {"Retry-After": str(retry_after)}


class Studio:
    """No thread ends renders: whatever reads the books first enters the refunds that are due."""

    def __init__(self, render_seconds: float, render_times: dict[str, float] | None) -> None:
        self.render_seconds = render_seconds
        self.render_times = dict(render_times or {})
        self.submissions: list[Submission] = []
        self.refusals: list[Refusal] = []
        self.prices = dict.fromkeys(KINDS, Price())
        self.max_in_progress: int | None = None
        self.retry_after: int | None = None
        self.banned_words: set[str] = set()
        self.refund_moderated = False
        self._books = Books()
        self._failures: dict[str, tuple[float, bool]] = {}
        self._by_account: dict[str, list[Submission]] = defaultdict(list)
        self._in_progress: dict[str, list[Submission]] = defaultdict(list)
        self._owed: dict[int, Submission] = {}
        self._refunded: set[int] = set()
        self._holding = False
        self._held: set[int] = set()
        self._held_prompts: set[str] = set()
        self._lock = threading.RLock()

    def set_price(
        self, kind: str, amount: Amount, unit: str = CREDITS, *, per_second: bool = False
    ) -> None:
        self.prices[kind] = Price(exact(amount), unit, per_second)

    def set_balance(self, account: str, amount: Amount, unit: str = CREDITS) -> None:
        """Set a balance, which from now on cannot be overdrawn."""
        with self._lock:
            self._book_refunds()
            self._books.set_balance(account, unit, exact(amount))

    def top_up(self, account: str, amount: Amount, unit: str = CREDITS) -> None:
        with self._lock:
            self.set_balance(account, self.balance(account, unit) + exact(amount), unit)

    def balance(self, account: str, unit: str = CREDITS) -> Decimal:
        with self._lock:
            self._book_refunds()
            return self._books.balances[account, unit]

    def balances(self, account: str) -> dict[str, Decimal]:
        """Return the balance in credits, and in each unit that has a price or was set."""
        with self._lock:
            units = {CREDITS, *(price.unit for price in self.prices.values())}
            units.update(unit for name, unit in self._books.limited if name == account)
            return {unit: self.balance(account, unit) for unit in sorted(units)}

    @property
    def ledger(self) -> list[Booking]:
        """Every charge and refund so far, oldest first."""
        with self._lock:
            self._book_refunds()
            return sorted(self._books.ledger, key=lambda each: each.time)

    def taken(self, account: str | None = None, unit: str = CREDITS) -> Decimal:
        """Return the charges less the refunds, of one account or of all."""
        mine = (each for each in self.ledger if account in (None, each.account))
        return sum((each.taken for each in mine if each.unit == unit), Decimal(0))

    def fail(self, prompt: str, times: float = math.inf, *, refund: bool = True) -> None:
        """Let the next renders of this prompt end as failed, on whichever account."""
        with self._lock:
            self._failures[prompt] = times, refund

    def hold_render(self, prompt: str) -> None:
        """Keep renders of this prompt unfinished until `finish_render`."""
        with self._lock:
            self._book_refunds()
            self._held_prompts.add(prompt)

    def finish_render(self, prompt: str) -> None:
        with self._lock:
            self._book_refunds()
            self._held_prompts.discard(prompt)
            self._book_refunds(released=True)

    def hold_renders(self) -> None:
        """Keep every render that is submitted from now on unfinished until `release_renders`."""
        self._holding = True

    def release_renders(self, *ids: int) -> None:
        """Release these submissions. With no ids, release all and hold no more."""
        with self._lock:
            self._book_refunds()
            self._held = self._held - set(ids) if ids else set()
            self._holding = self._holding and bool(ids)
            self._book_refunds(released=True)

    def is_ready(self, submission: Submission) -> bool:
        """Return whether the render has ended, well or not."""
        held = submission.id in self._held or submission.prompt in self._held_prompts
        return not held and time.time() >= submission.ready_at

    def status_of(self, submission: Submission) -> str:
        ended = submission.id in self._refunded or self.is_ready(submission)
        return submission.outcome if ended else "rendering"

    def progress(self, submission: Submission) -> dict[str, Any]:
        """Return what the site tells of a render's state. `ready` means that it has a file."""
        with self._lock:
            status = self.status_of(submission)
            if status != "rendering" and submission.id in self._owed:
                self._refund(submission, released=False)
            return {
                "ready": status == "done",
                "status": status,
                "cost": as_number(submission.cost),
                "unit": submission.unit,
                "refunded": submission.id in self._refunded,
            }

    def history(self, account: str) -> list[Submission]:
        """Return an account's submissions, newest first."""
        return self._by_account[account][::-1]

    def find(self, number: int) -> Submission | None:
        return self.submissions[number - 1] if 0 < number <= len(self.submissions) else None

    def take(self, account: str, draft: Draft, tab: str) -> Submission:
        """Charge for a draft and start its render, or raise `Refused`."""
        with self._lock:
            price = self.prices[draft.kind]
            cost = price.of(draft.seconds)
            if refused := self._refusal(account, price.unit, cost):
                self.refusals.append(Refusal(time.time(), account, refused.status, draft.prompt))
                raise refused
            outcome, refund = self._outcome(draft.prompt)
            now = time.time()
            submission = Submission(
                id=len(self.submissions) + 1,
                time=now,
                ready_at=now + self.render_times.get(draft.prompt, self.render_seconds),
                account=account,
                workspace=draft.workspace,
                tab=tab,
                prompt=draft.prompt,
                reference=draft.reference,
                reference_name=draft.reference_name,
                kind=draft.kind,
                seconds=draft.seconds,
                pictures=draft.pictures,
                cost=cost,
                unit=price.unit,
                outcome=outcome,
            )
            self._books.book(Booking(now, account, price.unit, cost, submission.id, "charge"))
            if refund:
                self._owed[submission.id] = submission
            if self._holding:
                self._held.add(submission.id)
            self._by_account[account].append(submission)
            self._in_progress[account].append(submission)
            self.submissions.append(submission)
            return submission

    def _refusal(self, account: str, unit: str, cost: Decimal) -> Refused | None:
        # Refunds are looked for only when they could change the answer.
        if not self._books.can_pay(account, unit, cost) and self.balance(account, unit) < cost:
            return Refused(402, f"Not enough {unit}: this render costs {cost:.2f}.")
        if self.max_in_progress is not None:
            running = self._in_progress[account]
            running[:] = [each for each in running if self.status_of(each) == "rendering"]
            if len(running) >= self.max_in_progress:
                return Refused(429, "Too many renders are in progress.", self.retry_after)
        return None

    def _outcome(self, prompt: str) -> tuple[Outcome, bool]:
        if any(word.casefold() in prompt.casefold() for word in self.banned_words):
            return "moderated", self.refund_moderated
        times, refund = self._failures.get(prompt, (0, False))
        if times <= 0:
            return "done", False
        self._failures[prompt] = times - 1, refund
        return "failed", refund

    def _book_refunds(self, released: bool = False) -> None:
        for submission in [each for each in self._owed.values() if self.is_ready(each)]:
            self._refund(submission, released)

    def _refund(self, ended: Submission, released: bool) -> None:
        when = time.time() if released else min(time.time(), ended.ready_at)
        self._books.book(Booking(when, ended.account, ended.unit, ended.cost, ended.id, "refund"))
        del self._owed[ended.id]
        self._refunded.add(ended.id)


def choose(draft: Draft, values: dict[str, Any]) -> None:
    """Put the kind, seconds and number of pictures of a form or a JSON body into a draft."""
    kind, seconds = values.get("kind", draft.kind), str(values.get("seconds", draft.seconds))
    if kind not in KINDS:
        raise Refused(400, "The kind must be image or video.")
    if not (seconds.isdecimal() and len(seconds) <= 4 and int(seconds) > 0):
        raise Refused(400, "The seconds must be a whole number from 1 to 9999.")
    if (pictures := str(values.get("pictures", draft.pictures))) not in ("1", "2", "3", "4"):
        raise Refused(400, "A render has 1 to 4 pictures.")
    draft.kind, draft.seconds, draft.pictures = kind, int(seconds), int(pictures)
