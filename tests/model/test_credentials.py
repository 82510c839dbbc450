"""Which of the values that a site keeps in a browser are hidden from an agent."""

import base64
import json
import random
import string
import uuid

import pytest

from leasewright.model.credentials import in_cookie, in_storage

pytestmark = pytest.mark.quick

TOKEN = "k3J9xQ2mP7vL0aZ8bN4cR6tY"
UUID = "550e8400-e29b-41d4-a716-446655440000"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("consent", "true"),
        ("x", "en-US,en;q=0.9"),
        ("x", "America/New_York"),
        ("x", "alice.smith"),
        ("x", "AliceSmith"),
        ("x", "alice.smith%40example.com"),
        ("x", "Quarterly-report-for-the-board"),
        ("x", "東京都の天気予報について"),
        ("x", "https://shop.example/orders/1042?keyword=lamps"),
        ("x", "/wiki/Main_Page"),
        ("x", "1714700000123"),
        ("author", "jane-austen"),
        ("sortKey", "created_at"),
        ("sidebar_state", "expanded"),
        ("token", "undefined"),
        ("auth_user", "jsmith1984"),
        ("user_id", "48213377"),
        ("last_login", "2026-05-03"),
        ("lastSession", "2026-05-03T10:00:00.000Z"),
        ("lastProjectId", UUID),
    ],
)
def test_a_preference_is_no_credential(name, value):
    assert in_cookie(name, value) == in_storage(name, value, session=True) == set()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("session", "alice-in-wonderland"),
        ("JSESSIONID", "1714700000123"),
        ("connect.sid", "letmeinplease"),
        ("apiKey", "open-sesame"),
        ("access_token", "/plain/words"),
        ("x", "my-very-secret-value-here"),
        ("id", UUID),
        ("user", TOKEN),
        ("csrf_cookie_name", TOKEN),
    ],
)
def test_a_credential_is_known_by_its_name_or_its_form(name, value):
    assert in_cookie(name, value) == in_storage(name, value) == {value}


def test_a_cookie_that_scripts_cannot_read_is_one_unless_it_is_plainly_not():
    assert in_cookie("x", "open-sesame", http_only=True) == {"open-sesame"}
    assert in_cookie("wikiUserName", "AliceSmith", http_only=True) == set()


def test_a_credential_is_found_inside_an_address_or_json():
    assert in_cookie("next", f"https://shop.example/?token={TOKEN}&q=lampshades") == {TOKEN}
    stored = json.dumps({"refresh_token": TOKEN, "name": "alice.smith", "id": UUID})
    assert in_storage("state", stored) == in_storage("state", stored, session=True) == {TOKEN}
    assert in_storage("state", json.dumps({"t": TOKEN}), session=True) == {TOKEN}


def test_random_tokens_are_credentials_under_any_name():
    chance = random.Random(1)
    for _ in range(2_000):
        raw = chance.randbytes(16)
        for token in (
            raw.hex(),
            str(uuid.UUID(bytes=raw)),
            base64.b64encode(raw).decode(),
            base64.urlsafe_b64encode(raw).decode().rstrip("="),
            "".join(chance.choices(string.ascii_lowercase, k=20)),
        ):
            assert token in in_cookie("x", token) & in_storage("x", token)
