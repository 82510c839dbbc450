"""Costs, budgets and balances in `account`, `profile`, `task`, `worker` and `run`."""

import json
import re
import sys

import pytest

from leasewright import Busy, OutOfCredit
from tests.support.shop import Shop
from tests.support.stores import drain

pytestmark = pytest.mark.usefixtures("studio")


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def offer(folder, monkeypatch):
    """Makes an app that of `paid.py`."""
    (folder / "paid.py").write_text(f"import sys\napp = sys.modules[{__name__!r}].OFFERED\n")

    def offer(app):
        sys.modules.pop("paid", None)
        monkeypatch.setitem(globals(), "OFFERED", app)
        return app

    yield offer
    sys.modules.pop("paid", None)


def row(out):
    return dict(zip(*(re.split(r"  +", line) for line in out.splitlines()), strict=True))


def limits(cli, words):
    account = cli(f"account set studio --json {words}").json
    return account["budget"], account["max_pending"], account["max_pending_by_task"]


def test_limits_are_set_and_lifted_whole_or_in_part(cli):
    both = {"credits": "200/1d", "video": "20/7d"}
    words = "--budget 200/day --budget Video=20/week --max-pending 4 --max-pending animate=2"
    assert limits(cli, f"{words} --max-pending still=3") == (both, 4, {"animate": 2, "still": 3})
    shown = row(cli("account list").out)
    assert shown["Pending"] == "0 of 4 (at most 2 animate, 3 still)"
    assert shown["Budget"] == "200 credits/1d, 20 video/7d"

    words = "--clear budget=VIDEO --budget 5/h --clear max-pending=still --max-pending 9"
    assert limits(cli, words) == ({"credits": "5/1h"}, 9, {"animate": 2})
    assert limits(cli, "--clear budget --clear budget=video --clear max-pending") == ({}, None, {})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--budget 200", "needs a period"),
        ("--budget=-1/day", "from 0"),
        ("--budget 1/day --budget credits=2/day", "given twice"),
        ("--budget 1/day --clear budget=credits", "given twice"),
        ("--budget 1/day --clear budget", "not both"),
        ("--budget video=1/day --clear budget=Video", "not both"),
        ("--max-pending a=1 --clear max-pending=a", "not both"),
        ("--max-pending a=1 --max-pending a=2", "twice"),
        ("--max-pending a=1 --max-pending 0", "whole number"),
        ("--max-pending a=many", "whole number"),
        ("--max-pending =1", "task name"),
        ("--max-pending 1 --max-pending a=1 --rate often", "10/h"),
        ("--clear rate=1", "--clear takes"),
        ("--clear budget=", "--clear takes"),
        ("--clear money", "--clear takes"),
    ],
)
def test_bad_limits_change_nothing(cli, client, words, message):
    before = client.accounts.get("studio")
    cli(f"account set studio --gap 1 {words}").refused(message)
    assert client.accounts.get("studio") == before


async def test_a_store_with_no_costs_shows_none(cli, client, shop):
    client.enqueue("order", profile="studio")
    await drain(shop.app(cost=None))
    listed = cli("account list")
    shown = {"Account": "studio", "State": "ready", "Profiles": "studio", "Pending": "0"}
    assert (row(listed.out), listed.err) == (shown, "")
    assert "Cost" not in cli("task list").out
    assert cli("account resume studio")[1:] == ("Resumed account studio.\n", "")
    said = cli("account set studio --budget 5/day --max-pending odrer=1").err
    assert "holds nothing back" in said and "flow named odrer" in said


def test_a_dry_account_is_never_plainly_ready(cli, client, offer):
    shop = Shop(credit=25)
    offer(shop.app(cost=10, balance=True))
    cli("account set studio --budget 100/day")
    client.enqueue_many("order", [{"profile": "studio"}] * 4)
    said = cli("worker paid.py --drain").err
    assert "2 jobs cannot be paid for: account studio has 5 credits, which is too little." in said

    shown = row(cli("account list").out)
    assert [shown[each] for each in ("State", "Balance", "Spent", "Budget left")] == [
        "out of credit",
        *(f"{amount} credits" for amount in (shop.credit, 25 - shop.credit, 80)),
    ]
    assert row(cli("profile list").out)["State"] == "out of credit"
    assert "account resume studio" in cli("profile show studio").out
    assert row(cli("task list").out)["Cost"] == "10 credits"

    assert "balance is read again" in cli("account resume studio").out
    shop.credit = "lots"
    assert "the balance hook failed" in cli("worker paid.py --drain").err.splitlines()[-1]
    listed = cli("account list")
    assert row(listed.out)["State"] == "balance unknown" and "'lots'" in listed.err


def test_a_drain_says_which_budget_holds_its_jobs(cli, client, shop, offer):
    offer(shop.app())
    cli("account set studio --budget 10/day")
    client.enqueue_many("order", [{"profile": "studio"}] * 3)
    last = cli("worker paid.py --drain").err.splitlines()[-1]
    assert "2 jobs cannot be paid for: account studio has used up its budget of 10 credits" in last
    assert "account set studio --budget" in last
    assert row(cli("account list").out)["State"] == "budget used up"
    assert row(cli("task list").out)["Cost"] == "varies, in credits"


async def test_task_check_knows_costs(cli, client, shop, offer):
    await drain(shop.app())
    client.accounts.set("studio", budget="5/day")
    client.enqueue_many("order", [{"profile": "studio", "args": {"price": n}} for n in (0, 1)])

    offer(shop.app(cost=lambda order: 1 / order.price, balance=True))
    found = cli("task check paid.py")
    assert found.code == 1 and "Warning" not in found.out
    assert "1 job: The cost of task order raised ZeroDivisionError" in found.out
    assert json.loads(cli("task check paid.py --json").out)["problems"][0]["kind"] == "invalid_cost"

    offer(shop.app(cost=None, balance=True))
    hook, budget = cli("task check paid.py --json").json["warnings"]
    assert "balance hook and no task with a cost" in hook
    assert "Account studio has a budget in credits" in budget
    offer(shop.app(unit="video"))
    assert f"Warning: {budget}" in cli("task check paid.py").out


RUN = "run paid.py order --profile studio"


def test_run_says_what_it_paid_and_keeps_to_the_budget(cli, client, shop, offer):
    offer(shop.app(unit="video"))
    cli("account set studio --budget 15/day")
    rehearsed = cli(f"{RUN} --rehearse")
    assert (rehearsed.json["cost"], rehearsed.json["unit"]) == ("10", "video")
    assert "would cost 10 video" in rehearsed.err
    assert not shop.visits and not any(client.accounts.get("studio").spent.values())

    paid = cli(RUN)
    assert paid.json == 1 and "It cost 10 video." in paid.err
    unpaid = cli(RUN)
    assert unpaid.code == 1 and "has 5 left of its budget of 15 video" in unpaid.err
    assert "Nothing was paid." in unpaid.err
    assert cli(f"{RUN} --arg price=5").code == 0
    assert "cannot start: account studio has used up its budget" in cli(RUN).err
    assert cli(f"{RUN} --rehearse").code == 0
    assert shop.credit == 1000 - 15


def test_run_reads_the_balance_and_notices_a_top_up(cli, offer):
    shop = Shop(credit=5)
    offer(shop.app(cost=10, balance=True))
    dry = cli(RUN)
    assert (dry.code, shop.visits) == (1, 0)
    assert "no worker will run it: account studio has 5 credits, and the job costs 10." in dry.err
    shop.credit = 10
    assert cli("run paid.py --job 1").json == 1


@pytest.mark.parametrize(
    ("refusal", "words", "state"),
    [
        (Busy(600), "the site is busy for 600 s", "busy"),
        (OutOfCredit(600), "the account is out of credit", "out of credit"),
    ],
)
def test_run_says_that_the_site_turned_it_away(cli, client, shop, offer, refusal, words, state):
    offer(shop.app())
    shop.refusals = [refusal]
    refused = cli(RUN)
    assert refused.code == 1 and f"no worker will run it: {words}" in refused.err
    assert "Nothing was paid." in refused.err
    assert (client.jobs.get(1).state, shop.visits) == ("cancelled", 1)
    assert row(cli("account list").out)["State"] == state
    cli("account resume studio")
    assert row(cli("account list").out)["State"] == "ready"


def test_run_never_pays_again_by_itself(cli, shop, offer):
    offer(shop.app())
    shop.duds = {1}
    for failed in (cli(RUN), cli("run paid.py --job 1")):
        assert failed.code == 1 and "It cost 10 credits." in failed.err
        assert "job retry 1 --resubmit" in failed.err and "To go on here" not in failed.err
    cli("worker paid.py --drain")
    assert shop.orders == ["fox"]
