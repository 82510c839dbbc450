"""A record's `repr` is one short line, which is safe in a log and at a terminal."""

import dataclasses
import pprint

import pytest

import leasewright
import leasewright.testing
from leasewright import App, Fail
from tests.support.records import example
from tests.support.stores import drain

pytestmark = pytest.mark.quick

RECORDS = [
    each
    for module in (leasewright, leasewright.testing)
    for each in (getattr(module, name) for name in module.__all__)
    if dataclasses.is_dataclass(each)
]
HOSTILE = "\x1b[2J\n\r\u202e\u2028 https://me:hunter2@site.example/?token=hunter2 " + "é\0" * 2_000
# What users and sites put in these is not known to be free of secrets.
NEVER_SHOWN = "args result receipt answer data proxy cdp_url url tree traceback progress_text"


def test_every_public_record_is_one_short_line_whatever_it_holds():
    assert len(RECORDS) > 35
    for record in RECORDS:
        for words, items in ("text", 0), ("text", 1), (HOSTILE, 1), (HOSTILE, 50), ("x", 50):
            line = repr(made := example(record, words, items))
            assert line.startswith(f"<{record.__name__} ") and line.endswith(">")
            assert len(line) <= 180 and line.isprintable() and "hunter2" not in line
            assert str(made) == pprint.pformat(made) == line


def test_ipython_shows_the_same_line_alone_and_in_a_list():
    pretty = pytest.importorskip("IPython.lib.pretty").pretty
    for made in map(example, RECORDS):
        assert pretty(made) == repr(made)
        assert pretty([made, made]).count(repr(made)) == 2


def test_no_record_shows_what_may_hold_a_secret():
    for record in RECORDS:
        assert "hunter2" not in repr(
            example(record, **dict.fromkeys(NEVER_SHOWN.split(), "hunter2"))
        )


async def test_it_has_the_facts_that_matter(client):
    app = App()

    @app.task
    async def order(job, password: str, ok: bool):
        if not ok:
            raise Fail('The site said "no"\nand much else')
        await job.save("bill.txt", "paid")
        return {"session": password}

    profile = client.profiles.add("me", tags=["shops"])
    rows = [{"args": {"ok": ok}} for ok in (True, False)]
    ids = client.enqueue_many(order, rows, args={"password": "hunter2"}, tag="shops", batch="may")
    assert repr(client.jobs.get(1)) == "<JobRecord id=1 task='order' state=queued row=1>"
    await drain(app)

    assert [*map(repr, [*client.jobs.get_many(ids), client.batches.show("may"), profile])] == [
        "<JobRecord id=1 task='order' state=succeeded profile='me' row=1 artifacts=1>",
        "<JobRecord id=2 task='order' state=failed reason='gave_up' phase=run profile='me' row=2 "
        """error='The site said "no"'>""",
        "<BatchReport name='may' total=2 counts={succeeded: 1, failed: 1} problems=1>",
        "<ProfileRecord name='me' state='never_signed_in' account='me' tags=['shops']>",
    ]
