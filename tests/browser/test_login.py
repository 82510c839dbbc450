import json

import pytest

from leasewright.browser.logins.login import Login, as_storage_state, read_storage_state
from leasewright.errors import InvalidInput

pytestmark = pytest.mark.quick

COOKIE = {
    "name": "login",
    "value": "hush",
    "domain": "localhost",
    "path": "/",
    "expires": -1,
    "httpOnly": True,
    "secure": True,
    "sameSite": "None",
    "partitionKey": "https://localhost",
    "_crHasCrossSiteAncestor": False,
}


def test_a_storage_state_goes_out_and_comes_back(tmp_path):
    items, databases = {"token": "ü\ud83d"}, {"indexedDB": [{"name": "auth", "stores": []}]}
    login = Login([COOKIE], *({"https://localhost": each} for each in (items, items, databases)))
    (path := tmp_path / "state.json").write_text(json.dumps(as_storage_state(login)), "utf-8-sig")
    assert read_storage_state(path) == (login, [])


@pytest.mark.parametrize(
    "text",
    [
        "hush",
        pytest.param("[" * 100_000, id="deep"),
        '["hush"]',
        '{"hush": 1}',
        json.dumps({"cookies": [{**COOKIE, "sameSite": "hush"}]}),
        json.dumps({"cookies": [{**COOKIE, "expires": "hush"}]}),
        json.dumps({"cookies": [{"value": "hush"}]}),
        json.dumps({"origins": [{"origin": "file:///hush"}]}),
    ],
)
def test_anything_else_is_refused_without_repeating_it(tmp_path, text):
    (path := tmp_path / "state.json").write_text(text)
    with pytest.raises(InvalidInput, match="not a storage state") as refusal:
        read_storage_state(path)
    assert "hush" not in str(refusal.value).replace(str(path), "")
