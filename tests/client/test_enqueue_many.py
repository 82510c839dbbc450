"""`enqueue_many` takes a route, options and arguments for all of its rows."""

import json
from datetime import UTC, datetime

import pytest

from leasewright import InvalidInput
from tests.money.shop import Shop
from tests.support.stores import drain

pytestmark = pytest.mark.quick

LATER = datetime(2100, 1, 1, tzinfo=UTC)


@pytest.fixture
def two(each_client):
    each_client.profiles.add_many({"name": n, "tags": ["shops"], "region": "US"} for n in "ab")
    return each_client


def test_a_rows_own_value_wins_and_its_route_replaces_the_whole_route(two):
    first = two.enqueue("first", profile="a", batch="before")
    rows = [
        {},
        {"profile": "b", "priority": 0, "after": [], "region": "DE", "args": {"size": 2}},
        {"account": "a", "priority": None, "key": "third", "args": {"colour": "red"}},
    ]
    shared = {"tag": "shops", "region": "US", "priority": 5, "run_at": LATER, "args": {"size": 1}}
    ids = two.enqueue_many("draw", iter(rows), after=iter([first]), after_batch="before", **shared)

    jobs = two.jobs.get_many(ids)
    assert [(j.tag, j.profile, j.region, j.priority, j.after, j.args) for j in jobs] == [
        ("shops", None, "US", 5, [first.id], {"size": 1}),
        (None, "b", "DE", 0, [], {"size": 2}),
        (None, None, "US", 5, [first.id], {"size": 1, "colour": "red"}),
    ]
    assert {(job.run_at, job.after_batch) for job in jobs} == {(LATER, "before")}


@pytest.mark.parametrize(
    ("rows", "shared", "error"),
    [
        ([{"profile": "a"}], {"profile": "a", "tag": "shops"}, "^A job needs exactly one"),
        ([{}, {"profile": "a", "tag": "shops"}], {"profile": "a"}, "^Row 2: A job needs exactly"),
        ([{"profile": "a"}, {}], {}, "^Row 2: A job needs exactly one"),
        ([{}, {}], {"profile": "a", "priority": "high"}, "^The priority must be"),
        ([{}], {"profile": "a", "args": [1]}, "^The arguments must map"),
        ([{}], {"profile": "a", "key": "k"}, "^A key names one job"),
        ([{"batch": "june"}], {"profile": "a", "batch": "may", "trial": 1}, "of one batch"),
    ],
)
def test_a_mistake_is_put_down_to_the_call_or_to_its_row(client, rows, shared, error):
    client.profiles.add("a", tags=["shops"])
    with pytest.raises(InvalidInput, match=error):
        client.enqueue_many("draw", rows, **shared)
    with pytest.raises(TypeError, match="'profil'"):
        client.enqueue_many("draw", rows, profil="a")
    assert client.jobs.list() == []


async def test_a_row_is_the_same_work_wherever_its_options_are_written(two, tmp_path):
    shop = Shop()
    await drain(app := shop.app())
    first = two.enqueue("buy", {"item": "first", "price": 1}, profile="a")
    options = {"tag": "shops", "region": "US", "after": [first.id], "batch": "may"}
    rows = [{"args": {"item": item}} for item in ("fox", "owl")]
    (lines := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (table := tmp_path / "rows.csv").write_text("item\nfox\nowl\n")
    shared = {**options, "args": {"price": 3}}

    ids = two.enqueue_many("buy", rows, trial=2, **shared)
    await drain(app)
    written_out = [{"args": row["args"] | {"price": 3}, **options} for row in rows]
    assert two.enqueue_many("buy", written_out) == ids
    by_record = shared | {"batch": two.batches.get("may"), "after": first}
    assert two.enqueue_many("buy", rows, trial=2, **by_record) == ids
    for path in lines, table:
        assert [row.id for row in two.enqueue_file("buy", path, **by_record)] == ids
    await drain(app)
    assert sorted(shop.items) == ["first", "fox", "owl"]
