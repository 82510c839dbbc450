"""A profile's state, and stored causes that a change makes untrue."""

import importlib

import pytest
from sqlalchemy import text

from leasewright.store.money import balances
from leasewright.store.profiles import health, identities, identity, logins, secrets
from leasewright.store.profiles.logins import Sealed

pytestmark = pytest.mark.quick

BOB = identity.User("bob", "digest", "bob", "example.com")


def shown(store):
    profile = store.client.profiles.get("studio")
    return profile.state, profile.login


def missing(name, profile="studio", damaged=False):
    return f"the login hook failed: NotFound: {secrets.unusable(profile, name, damaged=damaged)}"


def test_the_state_follows_what_is_known_of_the_login(store):
    assert shown(store) == ("never_signed_in", "never_signed_in")
    assert store.client.profiles.get("studio").ready
    held = store.lease()
    for write, state in [
        ((logins.save_login, 1, Sealed(b"a form's cookie")), "not_yet_checked"),
        ((logins.keep_blank,), "never_signed_in"),
        ((health.record_check, False), "never_signed_in"),
        ((logins.save_login, 2, Sealed(b"a login")), "signed_out"),
        ((health.record_check, True), "ready"),
        ((health.forget_check,), "not_yet_checked"),
        ((logins.record_failure, "the disk is full", None), "not_fully_saved"),
    ]:
        store.after(1)
        held.write(*write)
        assert shown(store)[0] == state
    store.client.profiles.pause("studio")
    assert shown(store) == ("paused", "not_yet_checked")


def test_an_attached_browser_has_a_login_of_its_own(store):
    store.lease().write(health.record_check, True)
    changed = store.client.profiles.set("studio", cdp_url="http://127.0.0.1:9")
    assert changed.state == "not_yet_checked"


def test_a_verdict_ends_with_the_credentials_that_it_saw(store):
    store.lease().write(health.record_check, True)
    assert store.client.profiles.set("studio", tabs=3).state == "ready"
    headers = ["https://example.com=X-Key: another user's"]
    assert store.client.profiles.set("studio", extra_headers=headers).signed_in is None


@pytest.mark.parametrize(
    ("user", "state", "login"),
    [(BOB, "wrong_identity", "wrong_identity"), (None, "needs_review", "unproven_identity")],
)
def test_someone_who_will_not_do_is_not_called_signed_out(store, user, state, login):
    store.client.profiles.set("studio", identity="ann")
    held = store.lease()
    held.write(health.send_to_review, held.write(identities.record_answer, user).why, True)
    assert shown(store) == (state, login)
    held.write(logins.save_login, 1, Sealed(b"theirs"))
    held.write(logins.keep_blank)
    store.client.profiles.set("studio", identity="bob")
    assert shown(store) == ("not_yet_checked", "not_yet_checked")


@pytest.mark.parametrize(
    ("why", "login"),
    [
        ("it must be signed in as 'ann', and is signed in as 'bob'", "wrong_identity"),
        ("it must be signed in as 'ann', and the check does not say", "unproven_identity"),
        ("the check says that it is signed out", "signed_out"),
    ],
)
def test_the_upgrade_reads_what_the_check_found_from_the_review(store, why, login):
    held = store.lease()
    held.write(logins.save_login, 1, Sealed(b"a login"))
    held.write(health.record_check, False)
    held.write(health.send_to_review, why, True)
    upgrade = importlib.import_module("leasewright.store.db.migrations.versions.0008_safe_defaults")
    store.db.write(lambda tx: tx.run(text(upgrade._OBJECTIONS)))
    assert shown(store)[1] == login


@pytest.mark.parametrize(
    "why", [missing("pw"), missing("pw", profile="***"), missing("pw", damaged=True)]
)
def test_a_secret_ends_the_review_that_it_was_missing_for(store, why):
    job, held = store.enqueue(), store.lease()
    assert held.write(health.count_login, 1)
    held.write(health.send_to_review, why, True)
    for other in ("p", "pw.old"):
        store.client.profiles.set_secret("studio", other, "value")
    assert store.state(job) == ("blocked", "needs_review")
    store.client.profiles.set_secret("studio", "pw", "value")
    assert store.state(job) == "queued"
    assert held.write(health.count_login, 1)


def test_a_secret_that_was_set_while_the_hook_ran_counts(store):
    held = store.lease()
    store.client.profiles.set_secret("studio", "pw", "value")
    held.write(health.send_to_review, missing("pw"), True)
    held.write(secrets.mend_if_set_since, 0)
    assert store.client.profiles.get("studio").review is None


@pytest.mark.parametrize(
    ("why", "mend", "words"),
    [
        (missing("pw"), lambda p: p.set_secret("studio", "pw", "x"), "secret pw has been set"),
        (f"{identity.WRONG_USER}'ann'", lambda p: p.set("studio", identity="bob"), "identity has"),
        (logins.IN_SESSION_STORAGE, lambda p: p.set("studio", session_storage=True), "now carried"),
    ],
    ids=["secret", "identity", "session storage"],
)
def test_a_mend_ends_a_review_unless_it_has_a_second_cause(store, why, mend, words):
    profiles, held = store.client.profiles, store.lease()
    held.write(health.send_to_review, why, True)
    mend(profiles)
    assert profiles.get("studio").review is None

    held.write(health.send_to_review, why, True, "Run a command")
    held.write(health.send_to_review, "a job met a challenge")
    mend(profiles)
    detail = profiles.get("studio").detail
    assert words in detail and "also asked for a person" in detail
    assert why not in detail and "Run a command" not in detail


def test_a_secret_ends_the_waits_of_the_check_and_the_balance(store):
    client, job, held = store.client, store.enqueue(), store.lease()
    held.write(health.record_setback, missing("key"))
    held.write(balances.record, job, balances.Reading(1, {"credits": None}, missing("key")))

    def causes():
        return client.profiles.get("studio").detail, client.accounts.get("studio").balance_error

    client.profiles.set_secret("studio", "other", "value")
    assert all("has no secret key" in cause for cause in causes())
    client.profiles.set_secret("studio", "key", "value")
    assert causes() == (None, None)
