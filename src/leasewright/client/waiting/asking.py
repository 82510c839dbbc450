"""Says which questions are open, and how to answer them."""

from collections.abc import Sequence

from leasewright.model.questions import QuestionRecord
from leasewright.model.records import JobRecord
from leasewright.model.values import count
from leasewright.store.db.database import Database
from leasewright.store.views import questions

_MOST_COUNTED = 1_000
_MOST_PROFILES = 5


def how_to_answer(question: QuestionRecord) -> str:
    return f"leasewright question answer {question.id}"


def open_in(db: Database, batch: str | None = None) -> str:
    """How many questions are open, in all or in one batch, and how to answer. Empty if none is."""
    found = db.read_indexed(questions.listed, batch=batch, limit=_MOST_COUNTED + 1)
    return _tally([each.id for each in found[:2]], len(found), batch)


def open_of(jobs: Sequence[JobRecord]) -> str:
    ids = [job.question for job in jobs if job.question]
    return _tally(ids, len(ids), None)


def _tally(ids: Sequence[int], number: int, batch: str | None) -> str:
    if number <= 1:
        return "".join(
            f"1 question is open. Answer it with: leasewright question answer {id}" for id in ids
        )
    many = f"Over {_MOST_COUNTED:,} questions" if number > _MOST_COUNTED else None
    its = f" --batch {batch}" if batch else ""
    return (
        f"{many or count(number, 'question')} are open. "
        f"See them with: leasewright question list{its}"
    )


def of_profiles(db: Database, jobs: Sequence[JobRecord] | None = None) -> list[str]:
    """A line for each profile that asks for itself, if it may be holding up one of these jobs."""
    theirs = {None} if jobs is None else {job.profile for job in jobs if not job.final}
    return [
        f"Profile {each.profile} waits for an answer. Give it with: {how_to_answer(each)}"
        for each in db.read_indexed(questions.listed, expiring=True, limit=_MOST_COUNTED)
        if each.job is None and theirs & {each.profile, None}
    ][:_MOST_PROFILES]
