"""What a name in a filter means when it is in another letter case, or misspelt."""

import json

import pytest

from leasewright import App
from leasewright.cli import main
from leasewright.errors import InvalidInput, NotFound
from leasewright.store import scope
from leasewright.store.views import filter_names
from tests.web.serving import body, serving

pytestmark = pytest.mark.quick


def ids(store, **wanted):
    return [job.id for job in store.jobs.iterate(**wanted)]


def test_every_face_takes_a_capital(store, capsys):
    store.profiles.add("été", account="équipe", tags=["video"])
    store.profiles.pause("été")
    store.enqueue()
    job = store.enqueue("generate", profile="été", batch="march")
    typed = {"profile": "Été", "account": "ÉQUIPE", "task": "Generate", "batch": "March"}
    with serving(store.client) as api:
        for name, value in (typed | {"state": "Blocked", "reason": "Paused"}).items():
            assert ids(store, **{name: value}) == [job], name
            listed = body(api.get("/jobs", params={name: value}))["items"]
            assert main(["job", "list", "--json", f"--{name}", value]) == 0
            assert json.loads(capsys.readouterr().out)[0]["id"] == job, name
            assert [each["id"] for each in listed] == [job], name
        for wanted in ({"tag": "Video"}, {"account": "Équipe"}):
            assert [each.name for each in store.profiles.list(**wanted)] == ["été"]
            assert [each["name"] for each in body(api.get("/profiles", params=wanted))] == ["été"]
        assert api.get(f"{api.server.url}/timeline?account=Studio").is_success
    assert store.client.events(account="Équipe") == store.client.events(account="équipe") != []


def test_an_exact_name_wins_and_a_doubt_changes_nothing(store):
    lower, upper = store.enqueue("generate"), store.enqueue("Generate")
    with pytest.raises(InvalidInput, match="could be Generate or generate"):
        store.jobs.cancel_all(task="GENERATE")
    assert store.jobs.list(task="GENERATE") == []
    assert store.jobs.cancel_all(task="Generate", profile="Studio") == 1
    assert (store.state(lower), store.state(upper)) == ("queued", "cancelled")


def test_an_edit_under_a_capital_is_still_checked_by_its_task(client):
    app = App()

    @app.task
    async def generate(copies: int): ...

    client.enqueue("generate", {"copies": 1}, tag="any")
    with serving(client, app=app) as api:
        refused = api.post("/jobs/edit?task=Generate", json={"args": {"copies": "many"}})
    assert "would be refused" in refused.text
    assert client.jobs.get(1).args == {"copies": 1}


def test_a_removed_profile_keeps_its_name_while_it_has_jobs(store):
    store.profiles.add("Shop")
    store.jobs.cancel(old := store.enqueue(profile="Shop"))
    store.profiles.remove("Shop")
    assert ids(store, profile="SHOP") == [old]
    store.profiles.add("shop")
    assert (ids(store, profile="Shop"), ids(store, profile="shop")) == ([old], [])


def test_a_name_that_nothing_has_is_answered_with_the_nearest(store):
    store.enqueue("generate", batch="march")
    near = {"task": "generate", "profile": "studio", "account": "studio", "batch": "march"}
    for kind, name in (near | {"reason": "timeout"}).items():
        with pytest.raises((NotFound, InvalidInput), match=rf"Did you mean {name}\?"):
            ids(store, **{kind: f"{name.title()}x"})
    with pytest.raises(NotFound, match=r"^There is no profile 'zzz'\.(?! Did)"):
        ids(store, profile="zzz")


def test_a_token_is_told_no_name_from_outside_its_tags(store):
    store.profiles.add("ours", tags=["a"])
    store.enqueue("generate", batch="march")

    def ask(tx, kind, name):
        tx.scope = scope.of_tags(tx, ["a"])
        return filter_names.meant(tx, kind, name), filter_names.unknown(tx, {kind: name}).near

    theirs = {"task": "generate", "profile": "studio", "account": "studio", "batch": "march"}
    for kind, name in theirs.items():
        for typed in (name, name.title(), f"{name}x"):
            assert store.db.read(ask, kind, typed) == (typed, [])
    assert store.db.read(ask, "profile", "ourz") == ("ourz", ["ours"])
