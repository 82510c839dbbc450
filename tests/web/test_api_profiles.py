"""Profiles and accounts over HTTP. Secrets go in, and never come out."""

import pytest

from tests.web.serving import body

SECRET = "hunter2-hunter2"
PROXY = f"http://ann:{SECRET}@127.0.0.1:1"


def state(value):
    return {"cookies": [{"name": "sid", "value": value, "domain": "127.0.0.1"}], "origins": []}


def test_a_profile_from_adding_to_removing(api):
    added = body(api.post("/profiles", json={"name": "shop", "tags": ["eu"], "region": "DE"}), 201)
    assert (added["account"], added["ready"]) == ("shop", True)
    body(api.post("/profiles", json={"name": "shop"}), 409)
    changed = body(api.patch("/profiles/shop", json={"tabs": 3, "region": None, "account": "a"}))
    assert [changed[key] for key in ("tabs", "region", "tags", "account")] == [3, None, ["eu"], "a"]
    assert [each["name"] for each in body(api.get("/profiles?tag=eu"))] == ["shop"]
    assert body(api.post("/profiles/shop/pause"))["reason"] == "paused"
    assert body(api.post("/profiles/shop/resume"))["ready"]
    assert body(api.post("/profiles/shop/review", json={"why": "odd"}))["review"] == "odd"
    assert body(api.post("/profiles/shop/approve"))["ready"]
    assert api.delete("/profiles/shop").status_code == 204
    body(api.get("/profiles/shop"), 404)


def test_a_batch_adds_all_or_none(shared_api):
    rows = [{"name": "one"}, {"name": "two", "account": "one"}]
    body(shared_api.post("/profiles/batch", json={"rows": [*rows, {"name": "studio"}]}), 409)
    assert len(body(shared_api.post("/profiles/batch", json={"rows": rows}), 201)) == 2
    assert body(shared_api.get("/accounts/one"))["profiles"] == ["one", "two"]


def test_an_accounts_limits_and_pause(shared_api):
    body(shared_api.patch("/accounts/studio", json={"max_pending": 2, "gap": "2m"}))
    account = body(shared_api.patch("/accounts/studio", json={"max_pending": None, "rate": "3/h"}))
    assert (account["max_pending"], account["gap"], account["rate"]) == (None, 120, "3/1h")
    assert body(shared_api.post("/accounts/studio/pause"))["paused"]
    assert not body(shared_api.post("/accounts/studio/resume"))["paused"]


def test_logins_go_in_and_roll_back_and_no_route_gives_a_secret_away(api):
    urls = {"proxy": PROXY, "region_url": f"http://127.0.0.1:1/?key={SECRET}"}
    answers = [api.patch("/profiles/studio", json=urls)]
    answers += [api.put("/profiles/studio/login", json=state(SECRET + n)) for n in "12"]
    answers += [api.post("/profiles/studio/rollback")]
    assert body(answers[0])["proxy"] == "http://ann:***@127.0.0.1:1"
    assert [each["current"] for each in body(api.get("/profiles/studio/snapshots"))] == [
        False,
        True,
    ]
    assert all(answer.is_success for answer in answers)
    api.post("/jobs", json={"task": "t", "profile": "studio"})
    for path, methods in api.server.web.openapi()["paths"].items():
        if "get" in methods and not path.endswith("/stream"):
            url = api.server.url + path.format(
                row=1, id=1, name="studio", batch="may", question=1, sha256=0
            )
            answers.append(api.get(url, params={"timeout": 0}))
    assert not [answer.url for answer in answers if SECRET in answer.text]
    body(api.get("/profiles/studio/login"), 405)


@pytest.mark.parametrize(
    ("method", "path", "sent"),
    [
        ("POST", "/profiles", {"proxy": PROXY}),
        ("POST", "/profiles", {"name": "x", "proxy": [PROXY]}),
        ("POST", "/profiles", {"name": "x", "proxi": PROXY}),
        ("POST", "/profiles", {"name": "x", "proxy": f"{PROXY}/path"}),
        ("POST", "/profiles", {"name": "x", "region_url": f"file:///{SECRET}"}),
        ("POST", "/profiles/batch", [{"name": "x", "proxy": PROXY}]),
        ("PATCH", "/profiles/studio", {"cdp_url": f"file:///{SECRET}"}),
        ("PUT", "/profiles/studio/login", {"cookies": [{"value": SECRET}]}),
        ("PUT", "/profiles/studio/login", {"path": f"/srv/{SECRET}.json"}),
        ("PUT", "/profiles/studio/login", f"/srv/{SECRET}.json"),
    ],
)
def test_a_refusal_repeats_neither_what_was_sent_nor_a_path(shared_api, method, path, sent):
    detail = body(shared_api.request(method, path, json=sent), 422)["detail"]
    assert SECRET not in detail
    assert "/tmp" not in detail


def test_a_secret_goes_in_and_never_comes_out(api):
    path = "/profiles/studio/secrets"
    assert api.put(f"{path}/password", json={"value": "hunter2"}).status_code == 204
    assert body(api.get(path)) == ["password"]
    refused = [
        api.get(f"{path}/password"),
        api.put(f"{path}/totp", json={"value": "hunter2"}),
        api.put(f"{path}/password", json={"value": ["hunter2"]}),
        api.put(f"{path}/password", json={"secret": "hunter2"}),
        api.put(f"{path}/password", content="hunter2"),
    ]
    assert [each.status_code for each in refused] == [405, 422, 422, 422, 422]
    assert not any("hunter2" in each.text for each in refused)
    assert [api.delete(f"{path}/password").status_code for _ in range(2)] == [204, 404]


def test_an_identity_is_set_and_cleared(api):
    assert body(api.post("/profiles", json={"name": "a", "identity": "ann"}), 201)["identity"]
    assert body(api.patch("/profiles/a", json={"identity": None}))["identity"] is None
