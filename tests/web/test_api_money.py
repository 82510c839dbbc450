"""Budgets, prices and paying again over HTTP, judged by what the site took."""

import json

import pytest

from tests.web.paid_work import Shop, rows
from tests.web.serving import body, serving
from tests.web.test_people import holder_of

pytestmark = pytest.mark.quick


def upload(api, text, path="", **options):
    options = {"task": "paint", "profile": "studio", "batch": "may", "key_column": "no"} | options
    parts = {"data": {"options": json.dumps(options)}, "files": {"batch": ("may.csv", text)}}
    return api.post(f"/jobs/batch/upload{path}", **parts)


def test_a_budget_comes_with_the_rows_and_is_raised_and_lifted(api):
    shop = Shop()
    sent = {"task": "paint", "batch": "may", "rows": rows(*"abcd"), "budget": 3}
    body(api.post("/jobs/batch", json=sent), 201)
    shop.work()
    assert shop.taken == ["a"]
    for bad in (-1, "1,200", "5/day", True, {"credits": []}):
        body(api.patch("/batches/may", json={"budget": bad}), 422)
    assert body(api.patch("/batches/may", json={}))["budget"] == {"credits": "3"}
    raised = body(api.patch("/batches/may", json={"budget": "5.000001"}))
    assert (raised["spent"], raised["budget_left"]) == ({"credits": "2.5"}, {"credits": "2.500001"})
    shop.work()
    assert shop.taken == ["a", "b"]
    assert body(api.patch("/batches/may", json={"budget": None}))["budget"] == {}
    shop.work()
    job = body(api.get("/jobs/4"))
    assert (job["cost"], job["unit"], job["submissions"][0]["cost"]) == ("2.5", "credits", "2.5")

    one = {"task": "paint", "budget": 1, **rows("e")[0]}
    assert "for a batch" in body(api.post("/jobs", json=one), 422)["detail"]
    assert "copy" in body(api.post("/jobs", json=one | {"copy_of": 1}), 422)["detail"]
    body(api.post("/jobs", json=one | {"batch": "june"}), 201)
    shop.work()
    assert shop.taken == [*"abcd"]


def test_amounts_are_text_in_the_schema(shared_api):
    schemas = body(shared_api.get(f"{shared_api.server.url}/openapi.json"))["components"]["schemas"]
    for record in ("JobRecord", "Submission", "TaskRecord", "SentRow"):
        kinds = {each["type"] for each in schemas[record]["properties"]["cost"]["anyOf"]}
        assert kinds == {"string", "null"}
    for record in ("BatchRecord", "AccountRecord"):
        assert schemas[record]["properties"]["spent"]["additionalProperties"]["type"] == "string"


def test_an_accounts_budget_and_limits_by_task(api, client):
    shop = Shop()
    assert "period" in body(api.patch("/accounts/studio", json={"budget": 3}), 422)["detail"]
    body(api.patch("/accounts/studio", json={"budget": "3/day", "max_pending": {"paint": 2}}))
    client.enqueue_many("paint", rows("a", "b"))
    shop.work()
    account = body(api.patch("/accounts/studio", json={"max_pending": 4}))
    assert shop.taken == ["a"]
    assert (account["budget"], account["budget_left"]) == ({"credits": "3/1d"}, {"credits": "0.5"})
    assert (account["max_pending"], account["max_pending_by_task"]) == (4, {"paint": 2})


def test_a_file_is_priced_and_its_changed_row_is_paid_for_again_only_by_name(api, client):
    shop = Shop()
    shop.work()
    first, mended = "no,prompt\n1,banned\n2,b\n", "no,prompt\n1,a\n2,b\n"
    dry = body(upload(api, first, dry_run=True))
    assert [(row["cost"], row["unit"]) for row in dry] == [("2.5", "credits")] * 2
    quote = body(upload(api, first, "/quote", budget=4))
    assert (quote["cost"], quote["fits"], client.jobs.list()) == ({"credits": "5"}, False, [])
    body(upload(api, first, budget=10))
    shop.work()
    body(upload(api, mended), 409)
    assert [row["resubmitted"] for row in body(upload(api, mended, resubmit=True))] == [True, False]
    shop.work()
    assert sorted(shop.taken) == ["a", "b", "banned"]


def test_changed_rows_in_json_are_paid_for_again_only_by_name(api):
    def send(prompt, **more):
        keyed = rows(prompt, profile="studio", key="k")
        return api.post("/jobs/batch", json={"task": "paint", "batch": "may", "rows": keyed} | more)

    shop = Shop()
    send("banned")
    shop.work()
    body(send("a"), 409)
    body(send("a", resubmit="yes"), 422)
    body(send("a", resubmit=True), 201)
    shop.work()
    assert shop.taken == ["banned", "a"]


@pytest.mark.parametrize("route", ["/jobs/1/retry?", "/jobs/retry?id=1&", "/batches/may/retry?"])
def test_a_retry_pays_again_only_by_name_and_once_for_a_quote(api, client, route):
    shop = Shop()
    client.enqueue_many("paint", rows("banned", "lost"), batch="may")
    shop.work()
    assert "quote" not in body(api.post(route))
    shop.work()
    assert shop.taken.count("banned") == 1
    quote = body(api.get("/batches/may/quote"))
    assert (quote["resubmitted"], quote["cost"]) == ([1], {"credits": "2.5"})
    body(api.post(f"{route}quote={quote['id']}"), 422)
    for status in (200, 409):
        body(api.post(f"{route}resubmit=true&quote={quote['id']}"), status)
        shop.work()
    assert shop.taken.count("banned") == 2
    assert body(api.post(f"{route}resubmit=true"))["quote"]["cost"] == {"credits": "2.5"}
    shop.work()
    assert sorted(shop.taken) == ["banned"] * 3 + ["lost"]


def test_a_quote_holds_for_its_own_jobs_at_its_own_price(each_client):
    client, shop = each_client, Shop()
    client.profiles.add("studio")
    client.enqueue_many("paint", rows("banned 1", "typo"), batch="may")
    shop.work()
    with serving(client) as api:
        paying = {"resubmit": True, "quote": body(api.get("/jobs/quote?batch=may"))["id"]}
        client.enqueue_many("paint", rows("banned 2"), batch="may")
        Shop(cost=9).work()
        body(api.post("/batches/may/retry", params=paying), 409)
        shop.work()
        assert body(api.post("/batches/may/retry", params=paying))["jobs"] == 1
    assert [job.id for job in client.jobs.list(state="queued")] == [1]


def test_who_may_spend_and_whose_figures_a_token_sees(api, client):
    shop = Shop()
    client.profiles.add("ours", tags=["ours"])
    client.enqueue_many("paint", rows("banned"), batch="theirs", budget=8888)
    client.enqueue_many("paint", rows("banned too", tag="ours"), batch="own")
    shop.work()
    viewer = holder_of(client, api.server, "viewer")
    operator = holder_of(client, api.server, "operator", ["ours"])
    admin = holder_of(client, api.server, "admin", ["ours"])

    def tries(http, batch, job, account):
        return [
            http.patch(f"/api/v1/batches/{batch}", json={"budget": 99}).status_code,
            http.post(f"/api/v1/jobs/{job}/retry?resubmit=true").status_code,
            http.patch(f"/api/v1/accounts/{account}", json={"budget": "9/d"}).status_code,
        ]

    assert tries(viewer, "own", 2, "ours") == [403, 403, 403]
    assert tries(admin, "theirs", 1, "studio") == [404, 404, 404]
    assert tries(operator, "own", 2, "ours") == [200, 200, 403]
    assert body(operator.get("/api/v1/jobs/quote?task=paint"))["resubmitted"] == []
    sent = {"task": "paint", "batch": "theirs", "budget": 1, **rows("a", tag="ours")[0]}
    assert operator.post("/api/v1/jobs", json=sent).status_code == 403
    assert client.batches.get("theirs").budget == {"credits": 8888}
    assert admin.get("/metrics").status_code == 403
    assert admin.get("/accounts/studio").status_code == 404
    for page in ("/", "/profiles", "/batches", "/timeline", "/api/v1/accounts"):
        assert "studio" not in admin.get(page).text
    assert (
        'data-api="PATCH'
        not in viewer.get("/batches/theirs").text + viewer.get("/accounts/ours").text
    )
    assert "Pay again" not in viewer.get("/batches/theirs").text + viewer.get("/jobs/1").text
