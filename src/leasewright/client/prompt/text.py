"""Questions in words, and their files where a person can open them."""

from collections.abc import Iterator
from pathlib import Path

from rich.filesize import decimal

from leasewright.blobs.disk import disk_errors, local_names, write_atomically, write_private
from leasewright.client.questions import Questions
from leasewright.client.terminal import one_line
from leasewright.model.questions import QuestionEnd, QuestionRecord, has_numbers
from leasewright.model.records import Artifact
from leasewright.model.values import safe_file_name


def asker(question: QuestionRecord) -> str:
    if question.job is None:
        return f"profile {question.profile}"
    row = f", row {question.row} of {question.batch}" if question.batch else ""
    return f"job {question.job} ({question.task}{row})"


def ending(question: QuestionRecord) -> str | None:
    if question.end is QuestionEnd.ANSWERED:
        given = "" if question.answer is None else f": {one_line(question.answer, 200)}"
        return f"answered by {one_line(question.answered_by)}{given}"
    if question.end is QuestionEnd.TIMED_OUT:
        return "not answered in time"
    return question.end and "withdrawn"


def is_numbered(question: QuestionRecord) -> bool:
    return bool(question.choices) and not has_numbers([each.text for each in question.choices])


def has_files(question: QuestionRecord) -> bool:
    return bool(question.picture or question.show or any(each.file for each in question.choices))


def lines(questions: Questions, question: QuestionRecord, folder: Path | None) -> Iterator[str]:
    """With a folder, the question's files are saved there, and named by their paths."""

    def place(file: Artifact, mark: str) -> str:
        if folder is None:
            return decimal(file.size)
        # Choices may share a name.
        (name,) = local_names([safe_file_name(f"{mark}-{file.name}")])
        write_atomically(folder / name, questions.stream(question.id, file.sha256))
        return one_line(folder / name)

    if folder and has_files(question):
        with disk_errors(f"make the folder {folder}"):
            folder.mkdir(parents=True, exist_ok=True)
    yield f"Question {question.id}, from {asker(question)}:"
    # Marked, so that a site's text cannot pass for a choice or for a line of ours.
    yield from (f"  | {line}" for line in question.text.splitlines())
    numbered = is_numbered(question)
    for number, choice in enumerate(question.choices, 1):
        file = f"  {place(choice.file, f'choice{number}')}" if choice.file else ""
        yield f"  {f'{number})' if numbered else '-'} {one_line(choice.text)}{file}"
    for number, shown in enumerate(question.show, 1):
        yield f"Look at: {one_line(shown.name)}  {place(shown, f'shown{number}')}"
    if question.picture and folder:
        write_private(folder / "tab.png", [questions.picture(question.id)])
        yield f"Its tab: {one_line(folder / 'tab.png')}"
    if question.open and question.restored:
        yield "The store was restored, so this may have been answered before. Give the same answer."
    if question.open and question.expires_at:
        yield f"It waits until {question.expires_at.astimezone():%Y-%m-%d %H:%M:%S}."
