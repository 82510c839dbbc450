"""Money in the control room, judged by what the site took."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

from playwright.sync_api import expect

from leasewright.model.money import Cost, check_amount
from leasewright.model.records import Event
from leasewright.store.views.past import unpaid
from tests.web.control_room import Questions, control_room, press, said, settled
from tests.web.paid_work import Shop, rows
from tests.web.test_batch_pages import drop


def test_a_sheet_is_priced_kept_to_its_budget_and_corrected_at_a_price(browser, client):
    shop = Shop()
    client.profiles.add("studio")
    shop.work()
    with control_room(browser, client) as page:
        asked = Questions(page)
        page.goto("/new-batch")
        drop(page, {"may.csv": b"No,Prompt\n1,banned\n2,b\n3,c\n"})
        page.get_by_label("Column that tells the rows apart").select_option("No")
        expect(page.locator("#price")).to_contain_text("7.5 credits. No budget limits the batch")
        page.get_by_label("Budget").fill("5")
        expect(page.locator("#price")).to_contain_text("5 credits left, so not all of them will")
        press(page, "Start")
        page.wait_for_url("**/batches/may")
        shop.work()
        assert shop.taken == ["banned", "b"]

        page.goto("/")
        page.get_by_role("link", name="Change the budget of may").click()
        expect(page.locator("#spent")).to_have_text("Spent 5 of 5 credits")
        page.get_by_label("Budget in credits").fill("1,000")
        press(page, "Set the budget")
        expect(page.get_by_role("alert")).to_contain_text("written like 1200")
        page.get_by_label("Budget in credits").fill("10")
        settled(page)
        press(page, "Set the budget")
        expect(page.locator("#spent")).to_have_text("Spent 5 of 10 credits")

        page.get_by_role("link", name="Send a corrected sheet").click()
        page.wait_for_load_state()
        drop(page, {"may.csv": b"No,Prompt\n1,a\n2,b\n3,c\n"})
        asked.answer = False
        press(page, "Pay again for 1 row and start")
        settled(page)
        assert "The price of 1 job is 2.5 credits." in asked[0]
        assert client.jobs.get(1).state == "failed"
        asked.answer = True
        page.get_by_role("button", name="Pay again for 1 row and start").dblclick()
        expect(said(page)).to_contain_text("Paid for again: 1.")
    shop.work()
    assert sorted(shop.taken) == ["a", "b", "banned", "c"]
    assert client.batches.get("may").budget == {"credits": 10}


def test_paying_again_is_confirmed_and_a_stale_page_pays_nothing(browser, client):
    shop = Shop()
    client.profiles.add("studio")
    client.enqueue_many("paint", rows("banned 1", "banned 2", "typo", "lost"), batch="may")
    shop.work()
    with control_room(browser, client) as page:
        stale = page.context.new_page()
        asked, never = Questions(page), Questions(stale)
        stale.goto("/jobs/4")
        expect(stale.locator("#cost")).to_have_text("2.5 credits, if the site took it")
        assert "pay again" not in stale.inner_text("main").lower()
        stale.goto("/jobs/1")
        press(stale, "Live")
        page.goto("/batches/may")
        page.get_by_role("button", name="Pay again for 2 jobs (5 credits)").dblclick()
        expect(said(page)).to_have_text("Jobs that will be paid for again: 2.")
        assert len(asked) == 1
        assert "The price of 2 jobs is 5 credits." in asked[0]
        assert client.jobs.get(3).state == "failed"
        shop.work()

        press(stale, "Pay again (2.5 credits) for job 1")
        expect(said(stale)).to_contain_text("Nothing was paid for again")
        expect(stale.locator("#submissions tbody tr")).to_have_count(2)
        expect(stale.locator("#cost")).to_have_text("5 credits")
        expect(stale.locator("#history")).to_contain_text("2.5 credits on account studio")
        assert never == []
    shop.work()
    assert sorted(shop.taken) == ["banned 1", "banned 1", "banned 2", "banned 2", "lost"]


def test_a_dry_account_is_found_limited_and_looked_at_again(browser, client):
    shop = Shop(balance=Decimal(3))
    client.profiles.add("studio")
    client.enqueue_many("paint", rows("a", "b", "c"))
    shop.work()
    with control_room(browser, client) as page:
        asked = Questions(page)
        page.get_by_role("link", name="Open studio").click()
        expect(page.locator("h1")).to_contain_text("out of credit")
        expect(page.locator("#balance")).to_have_text("0.5 credits")
        page.get_by_label("Budget in credits").fill("6/day")
        press(page, "Set the budget")
        expect(page.locator("#budget-left")).to_have_text("3.5 left of 6 credits per day")
        page.get_by_label("paint").fill("2")
        settled(page)
        press(page, "Set the limits")
        expect(page.locator("#by-task")).to_have_text("paint: 2")

        settled(page)
        press(page, "Live")
        client.accounts.pause("studio")
        asked.answer = False
        with page.expect_event("dialog"):
            press(page, "Look at the balance again of studio")
        assert "is paused" in asked[0]
        shop.balance = Decimal(50)
        expect(page.locator("h1")).to_contain_text("paused")
        settled(page)
        press(page, "Resume account studio")
        expect(said(page)).to_contain_text("Resumed")
    shop.work()
    assert len(shop.taken) == 2
    assert client.jobs.list(state="blocked")[0].reason == "over_budget"


def text_of(api, path):
    answer = api.get(f"{api.server.url}{path}")
    assert answer.status_code == 200
    return answer.text


def test_the_pages_say_why_an_account_submits_nothing(api, client):
    shop = Shop(balance="plenty")
    client.profiles.add_many([{"name": name, "tags": ["art"]} for name in ("one", "two")])
    client.enqueue_many("paint", rows("a", profile="one"))
    shop.work()
    assert "until the balance can be read" in text_of(api, "/accounts/one")
    client.jobs.cancel(1)
    assert "Nothing needs a person" in text_of(api, "/")
    # Another account could take this one, so it is not blocked.
    client.enqueue_many("paint", rows("b", tag="art"))
    assert 'id="cannot-pay-one"' in text_of(api, "/")

    client.jobs.cancel(2)
    shop = Shop()
    shop.busy = True
    client.enqueue_many("paint", rows("c"))
    shop.work_until(lambda: client.accounts.get("studio").busy_until)
    for page in ("/accounts/studio", "/profiles/studio", "/timeline?account=studio"):
        assert "The site is busy" in text_of(api, page)
    assert "waiting for a busy site" in text_of(api, "/jobs/3")


def test_a_jobs_bar_names_its_wait_for_a_budget(api, client):
    shop = Shop()
    client.enqueue_many("paint", rows("a", "b"), batch="may", budget=3)
    shop.work()
    client.batches.set("may", budget=9)
    shop.work()
    named = ["waiting for room in a budget" in text_of(api, f"/jobs/{id}") for id in (1, 2)]
    assert named == [False, True]


def test_waits_end_when_a_charge_lapses_or_the_balance_is_topped_up():
    start = datetime(2030, 1, 1, tzinfo=UTC)

    def event(second, kind, **data):
        nobody = dict.fromkeys(["job", "profile", "token", "worker"])
        at = start + timedelta(seconds=second)
        return Event(id=second, at=at, kind=kind, account="studio", data=data, **nobody)

    paid = {"amount": "2", "unit": "credits", "account": "studio", "batch": None, "why": "intent"}
    history = [
        event(0, "budget_changed", unit="credits", budget="5", period=60),
        event(1, "balance_read", balance={"credits": "4"}, error=None),
        event(10, "charged", **paid),
        event(20, "charged", **paid),
        event(90, "balance_read", balance={"credits": "40"}, error=None),
    ]
    books, cost = unpaid.Books(history), Cost("credits", check_amount("cost", 2))
    found = [books.lack("account", "studio", cost, start.timestamp() + n) for n in range(100)]
    assert found == [None] * 20 + ["over_budget"] * 50 + ["out_of_credit"] * 20 + [None] * 10


def test_a_store_with_no_costs_says_nothing_of_money(api, client):
    client.enqueue_many("paint", rows("banned"), batch="may")
    Shop(cost=None).work()
    pages = "/ /batches /batches/may /jobs/1 /profiles /profiles/studio /tasks /timeline /new-batch"
    for page in pages.split():
        text = text_of(api, page)
        assert [word for word in ("udget", "Cost", "pent", "Pay again") if word in text] == [], page
