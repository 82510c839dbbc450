"""What the flow probe saw, and the lock that follows from it."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from leasewright.model.record_marks import shows
from leasewright.model.values import count
from leasewright.probe.orders import WIDEST_FIRST
from leasewright.probe.report import LockScope, Verdict

_ADVICE: dict[LockScope | None, str] = {
    "none": "No order mixed the jobs up, so this flow can have lock=None.",
    "submit": "Keep the lock, which covers `enter` and `submit`. `configure` is safe outside it.",
    "configure": "The lock must cover what `configure` does: move that into `enter`. If a mere "
    "page load does the harm, so can one in `collect`: use 1 tab, or find another receipt.",
    None: "No lock is enough, since the jobs were mixed up after both had submitted. Have `poll` "
    "and `collect` go by the receipt, or give the account --max-pending 1.",
}


@dataclass(frozen=True, slots=True)
class Trial:
    """Two jobs in one forced order. `scope` is the widest lock that lets that order happen."""

    scope: LockScope
    order: str
    outcome: Literal["kept", "crossed", "failed"]
    evidence: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Submission:
    """A call of `submit`. With no receipt it is in doubt, unless it raised `NotSubmitted`."""

    job: str
    workspace: str
    receipt: str | None
    in_doubt: bool

    def __str__(self) -> str:
        fate = self.receipt or ("in doubt: look on the site" if self.in_doubt else "not taken")
        return f"Job {self.job}, workspace {self.workspace}: {fate}"


@shows("task", "verdict", "lock_scope", counted=["doubts"])
@dataclass(frozen=True, slots=True)
class FlowReport:
    task: str
    trials: tuple[Trial, ...]
    submissions: tuple[Submission, ...]
    basis: tuple[str, ...]
    doubts: tuple[str, ...]

    @property
    def verdict(self) -> Verdict:
        if self.doubts:
            return "inconclusive"
        return "isolated" if self.lock_scope == "none" else "shared"

    @property
    def lock_scope(self) -> LockScope | None:
        """The narrowest under which each job kept its input. None if unknown, or if none does."""
        narrowest = None
        for scope in () if self.doubts else WIDEST_FIRST:
            if any(trial.scope == scope and trial.outcome != "kept" for trial in self.trials):
                break
            narrowest = scope
        return narrowest

    @property
    def advice(self) -> list[str]:
        if self.doubts:
            return ["Use 1 tab until a probe gives a verdict."]
        return [_ADVICE[self.lock_scope]]

    def to_json(self) -> dict[str, Any]:
        conclusions = {"verdict": self.verdict, "lock_scope": self.lock_scope}
        return conclusions | asdict(self) | {"advice": self.advice}

    def lines(self) -> list[str]:
        """The report as plain text. Print it with markup off."""
        orders = []
        for trial in self.trials:
            orders.append(f"{trial.outcome:<8} lock: {trial.scope:<10} {trial.order}")
            orders += [f"{'':<8} {line}" for line in trial.evidence]
        sections: dict[str, Any] = {
            "Doubts": self.doubts,
            "Orders": orders,
            "Judged by": self.basis,
            count(len(self.submissions), "submission"): self.submissions,
            "Advice": self.advice,
        }
        lines = [f"Verdict: {self.verdict}"]
        if self.lock_scope:
            lines.append(f"Narrowest lock: {self.lock_scope}")
        for title, items in sections.items():
            if items:
                lines += ["", f"{title}:", *(f"  {item}" for item in items)]
        return lines
