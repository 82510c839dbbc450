"""Questions in words, and their files where a person can open them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from leasewright.blobs.disk import disk_errors, local_names, write_atomically, write_private
from leasewright.cli import output
from leasewright.client.client import Client
from leasewright.model.questions import QuestionEnd, QuestionRecord, has_numbers
from leasewright.model.records import Artifact, JobRecord
from leasewright.model.values import count, safe_file_name

_MOST_COUNTED = 1_000
_MOST_PROFILES = 5


def asker(question: QuestionRecord) -> str:
    if question.job is None:
        return f"profile {question.profile}"
    row = f", row {question.row} of {question.batch}" if question.batch else ""
    return f"job {question.job} ({question.task}{row})"


def ending(question: QuestionRecord) -> str | None:
    if question.end is QuestionEnd.ANSWERED:
        given = "" if question.answer is None else f": {output.one_line(question.answer, 200)}"
        return f"answered by {output.one_line(question.answered_by)}{given}"
    if question.end is QuestionEnd.TIMED_OUT:
        return "not answered in time"
    return question.end and "withdrawn"


def is_numbered(question: QuestionRecord) -> bool:
    return bool(question.choices) and not has_numbers([each.text for each in question.choices])


def has_files(question: QuestionRecord) -> bool:
    return bool(question.picture or question.show or any(each.file for each in question.choices))


def how_to_answer(question: QuestionRecord) -> str:
    return f"leasewright question answer {question.id}"


def lines(client: Client, question: QuestionRecord, folder: Path | None) -> Iterator[str]:
    """With a folder, the question's files are saved there, and named by their paths."""

    def place(file: Artifact, mark: str) -> str:
        if folder is None:
            return output.size(file.size)
        # Choices may share a name.
        (name,) = local_names([safe_file_name(f"{mark}-{file.name}")])
        write_atomically(folder / name, client.questions.stream(question.id, file.sha256))
        return output.one_line(folder / name)

    if folder and has_files(question):
        with disk_errors(f"make the folder {folder}"):
            folder.mkdir(parents=True, exist_ok=True)
    yield f"Question {question.id}, from {asker(question)}:"
    # Marked, so that a site's text cannot pass for a choice or for a line of ours.
    yield from (f"  | {line}" for line in question.text.splitlines())
    numbered = is_numbered(question)
    for number, choice in enumerate(question.choices, 1):
        file = f"  {place(choice.file, f'choice{number}')}" if choice.file else ""
        yield f"  {f'{number})' if numbered else '-'} {output.one_line(choice.text)}{file}"
    for number, shown in enumerate(question.show, 1):
        yield f"Look at: {output.one_line(shown.name)}  {place(shown, f'shown{number}')}"
    if question.picture and folder:
        write_private(folder / "tab.png", [client.questions.picture(question.id)])
        yield f"Its tab: {output.one_line(folder / 'tab.png')}"
    if question.open and question.restored:
        yield "The store was restored, so this may have been answered before. Give the same answer."
    if question.open and question.expires_at:
        yield f"It waits until {output.local_time(question.expires_at)}."


def open_in(client: Client, batch: str | None = None) -> str:
    """How many questions are open, in all or in one batch, and how to answer. Empty if none is."""
    found = client.questions.list(batch=batch, limit=_MOST_COUNTED + 1)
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


def of_profiles(client: Client, jobs: Sequence[JobRecord] | None = None) -> list[str]:
    """A line for each profile that asks for itself, if it may be holding up one of these jobs."""
    theirs = {None} if jobs is None else {job.profile for job in jobs if not job.final}
    return [
        f"Profile {each.profile} waits for an answer. Give it with: {how_to_answer(each)}"
        for each in client.questions.list(expiring=True, limit=_MOST_COUNTED)
        if each.job is None and theirs & {each.profile, None}
    ][:_MOST_PROFILES]
