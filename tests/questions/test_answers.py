"""What counts as an answer, who may give it, and what ends a question in the store."""

import getpass
from functools import partial

import pytest

from leasewright import Conflict, InvalidInput, NotFound, TokenRecord
from leasewright.client.callers import Callers
from leasewright.model.questions import NewQuestion, Offer, QuestionEnd, read_answer
from leasewright.store.db import schema
from leasewright.store.leases import renewal_notes
from leasewright.store.runs import asking
from tests.store.harness import TTL, Store, at_once, store
from tests.support.clock import Clock

__all__ = ["store"]

pytestmark = pytest.mark.quick

ANIMALS, NUMBERS = ["Red fox", "owl", "Owl"], ["10", "1", "2"]


@pytest.mark.parametrize(
    ("choices", "value", "number", "expected"),
    [
        ([], " two\r\nlines ", None, ("two\nlines", None)),
        ([], 7, None, ("7", None)),
        (ANIMALS, "red  FOX ", None, ("Red fox", 0)),
        (ANIMALS, "Owl", None, ("Owl", 2)),
        (ANIMALS, "2", None, ("owl", 1)),
        (NUMBERS, 2, None, ("2", 2)),
        (NUMBERS, None, 2, ("1", 1)),
        (ANIMALS, "OWL", None, "2 choices are called"),
        (ANIMALS, "4", None, "numbered from 1 to 3"),
        (ANIMALS, None, 0, "numbered from 1 to 3"),
        (ANIMALS, "cat", None, "They are: 'Red fox'"),
        (NUMBERS, "3", None, "is not a choice"),
        (ANIMALS, "owl", 2, "either"),
        ([], None, 1, "has no choices"),
        ([], " ", None, "1 to 8,000 characters"),
        ([], "a\0b", None, "not text"),
        ([], ["a"], None, "must be text"),
    ],
)
def test_an_answer_means_one_thing_or_is_refused(choices, value, number, expected):
    if isinstance(expected, str):
        with pytest.raises(InvalidInput, match=expected):
            read_answer(choices, value, number)
    else:
        assert read_answer(choices, value, number) == expected


def keep(store, profile="studio", **new):
    job, held = store.enqueue(profile=profile), store.lease(profile)
    held.claim()
    held.end(job, excused=True, question=NewQuestion("Which?", **new))
    held.release()
    return store.jobs.get(job).question


def acting(store, name, *tags):
    caller = TokenRecord(name=name, role="admin", tags=[*tags])
    return Callers(store.client, "own").client_for(caller).questions


def test_of_answers_at_once_one_counts_and_the_others_are_told(store):
    names = ["ann", "bob", "cy", "di"]
    for _ in range(5):
        id = keep(store, choices=[*map(Offer, names)])
        ends = at_once(*(partial(acting(store, name).answer, id, name) for name in names))
        (won,) = [end for end in ends if not isinstance(end, Conflict)]
        assert won.answer == won.answered_by == store.client.questions.get(id).answer
        assert all(f"by {won.answer}, with" in str(end) for end in ends if end is not won)
        (event,) = [e for e in store.jobs.events(won.job) if e.kind == "question_answered"]
        assert event.actor == event.data["by"] == won.answer
        store.jobs.cancel(won.job)


def test_an_answer_without_a_token_names_the_user(store):
    assert store.client.questions.answer(keep(store), "yes").answered_by == getpass.getuser()


def test_an_answer_as_the_wait_ends_is_either_used_or_refused(store):
    held = store.lease()
    for _ in range(10):
        id = held.write(asking.hold, None, NewQuestion("Code?", secret=True), 100)
        answer = partial(store.client.questions.answer, id, "123456")
        given, taken = at_once(answer, partial(held.write, asking.take, id))
        assert taken == (QuestionEnd.WITHDRAWN if isinstance(given, Conflict) else ("123456", None))


def test_the_question_of_a_lost_lease_goes_at_once_with_its_picture_and_answer(store):
    job, held, questions = store.enqueue(), store.lease(), store.client.questions
    new = NewQuestion("Code?", secret=True, picture=b"a picture")
    questions.answer(held.write(asking.hold, None, new, 10 * TTL), "123456")
    id = held.write(asking.hold, None, new, 10 * TTL)
    assert (store.state(job), questions.picture(id)) == (("blocked", "needs_answer"), b"a picture")
    stored = repr(store.rows(schema.questions))
    assert "123456" not in stored and "a picture" not in stored

    store.clock.advance(TTL)
    assert (questions.list(), store.state(job)) == ([], "queued")
    with pytest.raises(Conflict, match="withdrawn"):
        questions.answer(id, "123456")
    assert store.lease().claim() == [job]
    rows = store.db.read(lambda tx: tx.all(schema.questions.select()))
    assert [(row.picture, row.answer_sealed) for row in rows] == [(None, None)] * 2


def test_a_token_with_tags_has_only_its_own_questions(store):
    ids = {}
    for name in ("red", "blue"):
        store.profiles.add(name, tags=[name])
        file = store.file(name)
        kept = keep(store, name, show=[file])
        new = NewQuestion("Code?", secret=True, picture=b"png")
        ids[name] = [kept, store.lease(name).write(asking.hold, None, new, 100)]
    red = acting(store, "ann", "red")
    assert [each.id for each in red.list()] == ids["red"]
    assert red.list(profile="blue", ended=True) == []
    for id in ids["blue"]:
        for call in (red.get, red.picture, partial(red.stream, sha256=file.sha256)):
            with pytest.raises(NotFound, match="There is no question"):
                call(id)
        with pytest.raises(NotFound):
            red.answer(id, "yes")
    assert [red.answer(id, "yes").end for id in ids["red"]] == ["answered"] * 2


def test_a_lease_that_is_renewed_by_a_note_keeps_its_question(client, monkeypatch):
    client.profiles.add("studio")
    store = Store(client, Clock(monkeypatch))
    held = store.lease()
    id = held.write(asking.hold, None, NewQuestion("Code?", secret=True), 10 * TTL)
    store.clock.advance(TTL - 1)
    store.db.read(renewal_notes.leave, held.holder_id.id, TTL, [held.lease])
    store.clock.advance(2)
    assert not store.db.read(asking.is_over, id)
    assert client.questions.answer(id, "123456").end == "answered"
